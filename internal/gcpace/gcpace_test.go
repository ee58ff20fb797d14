package gcpace

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func gogc() uint64 {
	sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// paced is set once the process is being paced, which cannot be undone for a second run.
var paced bool

func TestFollowsTheLiveHeapUnlessGOGCIsSet(t *testing.T) {
	if !paced {
		t.Setenv("GOGC", "100")
		before := gogc()
		Start()
		require.Equal(t, before, gogc())

		t.Setenv("GOGC", "")
		Start()
		paced = true
	}
	assert.Eventually(t, func() bool { runtime.GC(); return gogc() > 500 }, time.Minute, time.Millisecond)

	large := make([]byte, 2*headroom)
	assert.Eventually(t, func() bool { runtime.GC(); return gogc() == 100 }, time.Minute, time.Millisecond)
	runtime.KeepAlive(large)
}
