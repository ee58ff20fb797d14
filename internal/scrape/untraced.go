package scrape

import (
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/metric"
)

const (
	// spansDue is longer than the SDKs keep spans before they export them.
	spansDue = 7 * time.Second
	// fewestRequests is more than an engine sends itself to warm up.
	fewestRequests = 3
)

// untraced follows a target until the collector has had a span of any engine.
// With that the set-up works, and a quiet server may only be sampled.
type untraced struct {
	counting bool
	finished float64 // at the first reading
	// due is when the spans of the requests since then should have come.
	due time.Time
}

// warnIfUntraced says once, for all targets, that requests finish and no trace comes.
func (l *loop) warnIfUntraced(now time.Time) {
	u, plan := &l.untraced, l.reader.Plan
	// With several replicas, the spans may go to another.
	if !l.pool.ExpectSpans || l.pool.Shards > 1 || plan.Engine == nil || plan.Engine.Spans == nil || l.pool.Servers.HadSpans() || l.pool.warnedUntraced.Load() {
		*u = untraced{}
		return
	}
	finished, _ := plan.Value(metric.RequestsFinished, &l.reader.Page)
	switch {
	case !u.counting || finished < u.finished:
		*u = untraced{counting: true, finished: finished}
	case finished-u.finished < fewestRequests:
	case u.due.IsZero():
		u.due = now.Add(spansDue)
	case !now.Before(u.due) && !l.pool.warnedUntraced.Swap(true):
		steps := strings.ReplaceAll(strings.Join(plan.Engine.Setup.Tracing, "; "), engine.CollectorHost, "COLLECTOR")
		l.logger().Warn("The target finishes requests, but no trace has come", zap.Float64("requests", finished-u.finished), zap.String("remedy", steps))
	}
}
