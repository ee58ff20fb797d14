package main

import "github.com/phasetree/phasetree/internal/gcpace"

// The builder writes main, so our runtime defaults are set in init.
func init() { gcpace.Start() }
