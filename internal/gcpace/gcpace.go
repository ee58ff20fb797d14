// Package gcpace keeps Go's garbage collector from running all the time while the heap is small.
//
// A collector holds little and allocates much, so at GOGC=100 it collects every
// few batches. A fixed higher GOGC would cure that, but would multiply a large
// heap too. This gives the heap a least headroom instead.
package gcpace

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// headroom is the garbage that may gather between collections, whatever is live.
const headroom = 64 << 20

// Start paces the process from now on, unless the user has set GOGC. GOMEMLIMIT still holds.
func Start() {
	if os.Getenv("GOGC") == "" {
		pace(struct{}{})
	}
}

func pace(struct{}) {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/globals:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	metrics.Read(samples)
	var base uint64
	for _, sample := range samples {
		base += sample.Value.Uint64()
	}
	debug.SetGCPercent(percent(base))
	// The next collection finds this object dead, and calls us again.
	runtime.AddCleanup(new([64]byte), pace, struct{}{})
}

// percent is the GOGC that leaves the headroom above base. Go scales its own
// least heap of 4 MiB by GOGC as well.
func percent(base uint64) int {
	return int(max(100, 100*headroom/max(base, 4<<20)))
}
