package engine

import (
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/engine/reply"
	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/model/phase"
)

// Replies describes an engine's HTTP replies, as far as they differ from the
// formats that package reply knows.
//
// Every engine's Fields, Keep and KeepAsked are looked for in all calls, since
// servers imitate each other and the first reply may come before the engine is known.
type Replies struct {
	// ClosesConnections is set if it closes connections that it has promised to keep open.
	ClosesConnections bool
	// Endpoints maps its own generation and embedding paths to their operations.
	Endpoints map[string]string
	// Fields are those that are read as they pass.
	Fields reply.Fields
	// Keep and KeepAsked list the fields of the reply, and of the request, that Correct and Place read.
	Keep, KeepAsked []string
	// Correct mends an exchange by what is known of this engine; nil if there is nothing to mend.
	Correct func(*reply.Exchange)
	// Place is nil if its replies state no timings.
	Place reply.Placer
	// Lacks lists the metrics that the proxy makes, because no scrape gives them.
	Lacks []*metric.Def
}

// StatedAt reads a duration from a field of the reply that was kept.
func StatedAt(x *reply.Exchange, path string, unit time.Duration) Stated {
	n, ok := x.Body.Values[path]
	if !ok {
		return Stated{}
	}
	return StatedIn(n, unit).Within(x.Duration())
}

// Generation is a reply's prefill and decode, on the proxy's clock.
type Generation struct {
	Scheduled, FirstToken, LastToken pcommon.Timestamp
}

// GenerationOf works back from the end of a reply by its stated durations. before
// is one that must fit ahead of the prefill. It reports whether they can be used.
func GenerationOf(x *reply.Exchange, p *reply.Placement, before, prefill, decode Stated) (Generation, bool) {
	for _, s := range [...]Stated{before, prefill, decode} {
		if !s.OK && !s.Absent() {
			return Generation{}, p.Refuse(s.Why)
		}
	}
	b := &x.Body
	// A unary reply's decode, if it is not stated, would pass for a wait.
	if b.Generations > 1 || prefill.Value == 0 || decode.Value == 0 && p.OutputTokens.Value > 1 && !b.Streamed {
		return Generation{}, false
	}
	// The first token came no later than the stream showed it, nor later than
	// the stated decode allows: a tool-call parser may hold output back.
	g := Generation{LastToken: x.LastToken()}
	g.FirstToken = phase.After(g.LastToken, -decode.Value)
	if b.Streamed && b.FirstOutput != 0 {
		g.FirstToken = min(g.FirstToken, b.FirstOutput)
	}
	g.Scheduled = phase.After(g.FirstToken, -prefill.Value)
	if phase.Between(x.Start, g.Scheduled) < before.Value-phase.Jitter {
		return Generation{}, p.Refuse(phase.TooLarge)
	}
	return g, true
}

// AddTo adds the prefill, and the decode unless there was only one token.
func (g Generation) AddTo(p *reply.Placement, timing phase.Timing) {
	p.FirstToken = min(max(g.FirstToken, p.Start), p.End)
	p.Add(phase.Prefill, timing, g.Scheduled, g.FirstToken)
	if p.Ending != phase.Completed || !p.OutputTokens.Known || p.OutputTokens.Value > 1 {
		p.Add(phase.Decode, timing, g.FirstToken, g.LastToken)
	}
}
