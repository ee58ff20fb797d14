package spanio

import (
	"time"

	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/phase"
)

const retractEvent = "retract"

func writeRetractions(decode ptrace.Span, retractions []phase.Interval) {
	for _, at := range retractions {
		event := decode.Events().AppendEmpty()
		event.SetName(retractEvent)
		event.SetTimestamp(at.Start)
		if at.Duration() > 0 {
			event.Attributes().PutDouble(attr.Retracted, at.Duration().Seconds())
		}
	}
}

func appendRetractions(retractions []phase.Interval, decode ptrace.Span) []phase.Interval {
	for _, event := range decode.Events().All() {
		if event.Name() != retractEvent || len(retractions) >= maxPhases {
			continue
		}
		at := phase.Interval{Start: event.Timestamp(), End: event.Timestamp()}
		if v, ok := event.Attributes().Get(attr.Retracted); ok && v.Double() > 0 {
			seconds := min(v.Double(), IntervalOf(decode).Duration().Seconds())
			at.End = phase.After(at.Start, time.Duration(seconds*float64(time.Second)+0.5))
		}
		retractions = append(retractions, at)
	}
	return retractions
}
