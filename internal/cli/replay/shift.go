package replay

import (
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

// LatestEnd is when the last span of a batch ended.
func LatestEnd(td ptrace.Traces) (latest pcommon.Timestamp) {
	for span := range spanio.All(td) {
		if spanio.Timed(span) {
			latest = max(latest, span.EndTimestamp())
		}
	}
	return latest
}

// Shift moves every span and event in time. A time that is unset stays so.
func Shift(td ptrace.Traces, by time.Duration) {
	move := func(t pcommon.Timestamp) pcommon.Timestamp {
		if t == 0 {
			return 0
		}
		return phase.After(t, by)
	}
	for span := range spanio.All(td) {
		span.SetStartTimestamp(move(span.StartTimestamp()))
		span.SetEndTimestamp(move(span.EndTimestamp()))
		for _, event := range span.Events().All() {
			event.SetTimestamp(move(event.Timestamp()))
		}
	}
}
