package main

import "go.opentelemetry.io/collector/featuregate"

// By default the file_log receiver stores a file's offset while the lines before
// it are still in memory, so a crash loses them. Only a feature gate changes that.
func init() {
	if err := featuregate.GlobalRegistry().Set("stanza.synchronousLogEmitter", true); err != nil {
		panic(err)
	}
}
