package main

import "github.com/phasetree/phasetree/internal/gcpace"

// The builder writes main, so this is the only place for our runtime defaults.
func init() { gcpace.Start() }
