package triton

import "github.com/phasetree/phasetree/internal/engine"

var metrics = engine.Metrics{}
