package triton

import (
	"cmp"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

// maxSteps bounds the walk of a pipeline, whose spans could form a cycle.
const maxSteps = 128

// request is a root span that waits for its model spans.
type request struct {
	reader        *reader
	key           spanio.Key
	firstResponse pcommon.Timestamp
	streamedUntil pcommon.Timestamp // 0 if the reply did not stream
	decodeTiming  phase.Timing
	named         bool
}

// step is a call with what lies below it.
type step struct {
	call
	compute phase.Interval
	top     bool
	leaf    bool
}

func (p *request) Resolve(r *phase.Request, last bool) bool {
	if p.named && !last {
		return false
	}
	var room [4]step
	steps := p.walk(room[:0], p.key.Span)
	llm := p.choose(steps)
	if llm != nil {
		r.ID, p.named = llm.requestID, true
		r.Model = cmp.Or(llm.model, r.Model)
	}
	if !last && (llm == nil || llm.compute.Start == 0 || !p.reader.models.isSurelyLLM(llm)) {
		return false
	}
	if last && len(steps) > 0 {
		p.reader.models.learn(&steps[0])
	}

	if llm != nil {
		p.addPhases(r, llm)
	} else if len(steps) == 0 && p.firstResponse != 0 {
		r.Skip(phase.SpansMissing)
	}
	p.reader.nodes.Delete(p.key)
	for i := range steps {
		p.reader.nodes.Delete(p.key.With(steps[i].id))
	}
	return true
}

// walk appends the calls below a span, at any depth.
func (p *request) walk(steps []step, parent pcommon.SpanID) []step {
	add := func(n *node, top bool) {
		for _, c := range n.calls {
			if len(steps) < maxSteps {
				steps = append(steps, step{call: c, top: top, leaf: true})
			}
		}
	}
	if n := p.reader.nodes.Get(p.key.With(parent)); n != nil {
		add(n, true)
	}
	for i := 0; i < len(steps); i++ {
		if n := p.reader.nodes.Get(p.key.With(steps[i].id)); n != nil {
			steps[i].compute, steps[i].leaf = n.compute, len(n.calls) == 0
			add(n, false)
		}
	}
	return steps
}

// choose finds the LLM among the steps: the one that kept the request longest.
func (p *request) choose(steps []step) (llm *step) {
	var longest time.Duration
	for i := range steps {
		s := &steps[i]
		if !p.reader.models.mayBeLLM(s) {
			continue
		}
		if held := p.held(s, steps); llm == nil || held > longest || held == longest && s.model < llm.model {
			llm, longest = s, held
		}
	}
	return llm
}

// held is how long a step kept the request. A backend that hands the work to
// its engine returns at once, so the silence after it counts too.
func (p *request) held(s *step, steps []step) time.Duration {
	next := p.firstResponse
	for i := range steps {
		if other := &steps[i]; other.queued > s.queued {
			next = min(next, other.queued)
		}
	}
	return phase.Between(s.queued, max(s.released, s.compute.End, next, s.queued))
}

func (p *request) addPhases(r *phase.Request, llm *step) {
	began := llm.compute.Start
	switch {
	case llm.queued == 0:
		r.Skip(phase.Missing)
	case began != 0:
		r.Add(phase.Queue, phase.Measured, llm.queued, began)
	case p.streamedUntil != 0 || !llm.leaf:
		r.Skip(phase.SpansMissing) // It ran, so its compute span was lost.
	case llm.released != 0:
		// A timeout, a cancellation and a cache hit all look like this.
		r.Add(phase.Queue, phase.Estimated, llm.queued, llm.released)
	}
	if began == 0 || p.firstResponse == 0 {
		return
	}
	// Both hold the engine's own queue, which Triton cannot see.
	if p.streamedUntil == 0 {
		r.Add(phase.Inference, phase.Estimated, began, p.firstResponse)
		return
	}
	r.Add(phase.Prefill, phase.Estimated, began, p.firstResponse)
	r.Add(phase.Decode, p.decodeTiming, p.firstResponse, p.streamedUntil)
}
