package tgi

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

const (
	// tokensPerSchedule is where the router stops a generation and schedules the rest.
	tokensPerSchedule = 1024
	// closing is the most by which a schedule span outlasts its last token.
	closing = 10 * time.Millisecond
)

// request is a handler span that waits for its descendants.
type request struct {
	reader *reader
	key    spanio.Key
	// The handler states these on success only.
	validation, queue, inference engine.Stated
	// shifted says that they may not start with the span, or describe one sequence of several.
	shifted bool
}

func (rd *reader) Read(span ptrace.Span, r *phase.Request) engine.Pending {
	p := &request{reader: rd, key: spanio.KeyOf(span), shifted: strings.HasSuffix(span.Name(), "completions")}
	var perToken engine.Stated
	for key, value := range span.Attributes().All() {
		switch key {
		case "validation_time":
			p.validation = parseDuration(value)
		case "queue_time":
			p.queue = parseDuration(value)
		case "inference_time":
			p.inference = parseDuration(value)
		case "time_per_token":
			perToken = parseDuration(value)
		case "parameters":
			p.shifted = p.shifted || strings.HasPrefix(value.Str(), "GenerateParameters { best_of: Some(")
		}
	}
	// With several prompts the handler describes only the last to finish.
	if p.inference.OK && perToken.Value > 0 && span.Name() != "completions" {
		r.OutputTokens = phase.CountOf(int64((p.inference.Value + perToken.Value/2) / perToken.Value))
	}
	return p
}

func parseDuration(v pcommon.Value) engine.Stated {
	d, err := time.ParseDuration(spanio.Text(v))
	if err != nil {
		return engine.Stated{Why: phase.Invalid}
	}
	return engine.StatedIn(float64(d), time.Nanosecond)
}

// generation is a sequence with what the spans above it add.
type generation struct {
	sequence
	closed pcommon.Timestamp // the end of its schedule span
}

// Resolve always waits: no span says how many tokens or sequences are to come.
func (p *request) Resolve(r *phase.Request, last bool) bool {
	if !last {
		return false
	}
	generations := p.collect(nil, p.key.Span, false)
	slices.SortFunc(generations, func(a, b generation) int {
		return cmp.Or(cmp.Compare(a.queued.Start, b.queued.Start), cmp.Compare(a.tokens.Start, b.tokens.Start))
	})
	succeeded := !p.inference.Absent()
	if succeeded && !slices.ContainsFunc(generations, generation.intact) {
		p.addFromHandler(r, p.shifted || len(generations) > 1)
		return true
	}

	for i, g := range generations[:min(len(generations), maxLinks)] {
		add := func(kind phase.Kind, timing phase.Timing, start, end pcommon.Timestamp, ending phase.Ending) {
			r.AddPhase(phase.Phase{Interval: phase.Interval{Start: start, End: end}, Kind: kind, Timing: timing, Ending: ending, Sequence: uint8(i)})
		}
		// A handler that states no times, with no error below it, lost its client.
		ending := phase.Completed
		if g.failed {
			ending = phase.Failed
		} else if !succeeded && len(generations) == 1 {
			ending = phase.Aborted
		}
		switch {
		case g.queued.Start == 0:
			r.Skip(phase.SpansMissing)
		case g.began == 0 && phase.Between(g.queued.End, g.closed) <= closing:
			add(phase.Queue, phase.Measured, g.queued.Start, g.queued.End, ending)
		case !g.intact():
			add(phase.Queue, phase.Measured, g.queued.Start, g.queued.End, phase.Completed)
			if !g.failed {
				r.Skip(phase.SpansMissing)
			}
		default:
			end, timing := g.tokens.End, phase.Measured
			// The rest of a long stream goes to another trace, and a tail may be lost.
			cut := r.OutputTokens.Value > tokensPerSchedule || phase.Between(end, g.closed) > closing
			if stated := phase.After(g.queued.End, p.inference.Value); cut && len(generations) == 1 && phase.Between(end, stated) > closing {
				end, timing = stated, phase.Derived
			}
			add(phase.Queue, phase.Measured, g.queued.Start, g.queued.End, phase.Completed)
			add(phase.Prefill, phase.Measured, g.queued.End, g.tokens.Start, phase.Completed)
			add(phase.Decode, timing, g.tokens.Start, end, ending)
		}
	}
	return true
}

// intact reports whether the first token that we saw is the first there was.
func (g generation) intact() bool {
	return g.queued.Start != 0 && g.tokens.Start != 0 && phase.Between(g.queued.End, g.began).Abs() <= phase.Jitter
}

// collect appends the generations below a span, and forgets all on the way,
// which also ends a cycle.
func (p *request) collect(generations []generation, parent pcommon.SpanID, failed bool) []generation {
	noted := p.reader.links.Get(p.key.With(parent))
	if noted == nil {
		return generations
	}
	links, before := *noted, len(generations)
	p.reader.links.Delete(p.key.With(parent))
	slices.SortFunc(links, func(a, b link) int { return cmp.Compare(a.Start, b.Start) })
	for _, l := range links {
		if !l.schedule {
			generations = p.collect(generations, l.id, failed || l.failed)
			continue
		}
		g := generation{closed: l.End}
		if q := p.reader.sequences.Get(p.key.With(l.id)); q != nil {
			g.sequence = *q
			p.reader.sequences.Delete(p.key.With(l.id))
			p.reader.placed.Delete(p.key.With(g.firstStep))
			p.reader.placed.Delete(p.key.With(g.lastStep))
		}
		g.failed = g.failed || failed || l.failed
		if len(generations) == before {
			generations = append(generations, g)
			continue
		}
		// A second schedule here continues the generation before it.
		first := &generations[len(generations)-1]
		first.tokens.End, first.closed, first.failed = max(first.tokens.End, g.tokens.End), g.closed, first.failed || g.failed
	}
	return generations
}

// addFromHandler cannot split the inference: time_per_token only divides it evenly.
func (p *request) addFromHandler(r *phase.Request, shifted bool) {
	timing := phase.Derived
	if shifted {
		timing = phase.Estimated
	}
	then := func(at, d engine.Stated) engine.Stated {
		if !at.OK {
			return at
		}
		d.Value += at.Value
		return d
	}
	picked := then(p.validation, p.queue)
	engine.AddBetween(r, phase.Queue, timing, p.validation, picked)
	engine.AddBetween(r, phase.Inference, timing, picked, then(picked, p.inference))
}
