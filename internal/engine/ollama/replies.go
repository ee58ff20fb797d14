package ollama

import "github.com/phasetree/phasetree/internal/engine"

var replies = engine.Replies{}
