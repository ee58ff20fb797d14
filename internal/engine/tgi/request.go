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
	// described says that the request span has passed, with what was known then.
	described bool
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
	if spanio.Failed(span) {
		r.Ending = phase.Failed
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
	succeeded := !p.inference.Absent()
	if r.Ending != phase.Failed && (last || !p.described) {
		r.Ending, p.described = p.ending(succeeded), true
	}
	if !last {
		return false
	}
	generations := p.collect(nil, p.key.Span, false)
	slices.SortFunc(generations, func(a, b generation) int {
		return cmp.Or(cmp.Compare(a.Queued.Start, b.Queued.Start), cmp.Compare(a.Tokens.Start, b.Tokens.Start))
	})
	if len(generations) == 0 && !succeeded && r.Ending == phase.Completed {
		r.Skip(phase.SpansMissing)
	}
	if succeeded && !slices.ContainsFunc(generations, generation.intact) {
		p.addFromHandler(r, p.shifted || len(generations) > 1)
		return true
	}

	for i, g := range generations[:min(len(generations), maxLinks)] {
		add := func(kind phase.Kind, timing phase.Timing, start, end pcommon.Timestamp, ending phase.Ending) {
			r.AddPhase(phase.Phase{Interval: phase.Interval{Start: start, End: end}, Kind: kind, Timing: timing, Ending: ending, Sequence: uint8(i)})
		}
		ending := phase.Completed
		if g.Failed {
			ending = phase.Failed
		} else if len(generations) == 1 { // Of several, some may have finished.
			ending = r.Ending
		}
		switch {
		case g.Queued.Start == 0:
			r.Skip(phase.SpansMissing)
		case g.Began == 0 && phase.Between(g.Queued.End, g.closed) <= closing:
			add(phase.Queue, phase.Measured, g.Queued.Start, g.Queued.End, ending)
		case !g.intact():
			add(phase.Queue, phase.Measured, g.Queued.Start, g.Queued.End, phase.Completed)
			if !g.Failed {
				r.Skip(phase.SpansMissing)
			}
		default:
			end, timing := g.Tokens.End, phase.Measured
			// The rest of a long stream goes to another trace, and a tail may be lost.
			cut := r.OutputTokens.Value > tokensPerSchedule || phase.Between(end, g.closed) > closing
			if stated := phase.After(g.Queued.End, p.inference.Value); cut && len(generations) == 1 && phase.Between(end, stated) > closing {
				end, timing = stated, phase.Derived
			}
			add(phase.Queue, phase.Measured, g.Queued.Start, g.Queued.End, phase.Completed)
			add(phase.Prefill, phase.Measured, g.Queued.End, g.Tokens.Start, phase.Completed)
			add(phase.Decode, timing, g.Tokens.Start, end, ending)
		}
	}
	return true
}

// ending looks for an error below the handler. One that states no times, and has
// no error on the way to its generation, lost its client.
func (p *request) ending(succeeded bool) phase.Ending {
	ending := phase.Completed
	var room [8]pcommon.SpanID
	// The cap also ends a cycle.
	for parents, i := append(room[:0], p.key.Span), 0; i < min(len(parents), 4*maxLinks); i++ {
		links := p.reader.links.Get(p.key.With(parents[i]))
		if links == nil {
			continue
		}
		for _, l := range *links {
			if q := p.reader.sequences.Get(p.key.With(l.ID)); l.Failed || q != nil && q.Failed {
				return phase.Failed
			}
			if l.Schedule && !succeeded {
				ending = phase.Aborted
			}
			parents = append(parents, l.ID)
		}
	}
	return ending
}

// intact reports whether the first token that we saw is the first there was.
func (g generation) intact() bool {
	return g.Queued.Start != 0 && g.Tokens.Start != 0 && phase.Between(g.Queued.End, g.Began).Abs() <= phase.Jitter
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
		if !l.Schedule {
			generations = p.collect(generations, l.ID, failed || l.Failed)
			continue
		}
		g := generation{closed: l.End}
		if q := p.reader.sequences.Get(p.key.With(l.ID)); q != nil {
			g.sequence = *q
			p.reader.sequences.Delete(p.key.With(l.ID))
			p.reader.placed.Delete(p.key.With(g.FirstStep))
			p.reader.placed.Delete(p.key.With(g.LastStep))
		}
		g.Failed = g.Failed || failed || l.Failed
		if len(generations) == before {
			generations = append(generations, g)
			continue
		}
		// A second schedule here continues the generation before it.
		first := &generations[len(generations)-1]
		first.Tokens.End, first.closed, first.Failed = max(first.Tokens.End, g.Tokens.End), g.closed, first.Failed || g.Failed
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
