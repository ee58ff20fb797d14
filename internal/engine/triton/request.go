package triton

import (
	"cmp"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

const (
	// maxSteps bounds the walk of a pipeline, whose spans could form a cycle.
	maxSteps = 128
	// replyLag is far more than Triton takes to answer for a model that never ran.
	replyLag = 50 * time.Millisecond
)

// request is a root span that waits for its model spans.
type request struct {
	reader        *reader
	key           spanio.Key
	firstResponse pcommon.Timestamp
	streamedUntil pcommon.Timestamp // 0 if the reply did not stream
	decodeTiming  phase.Timing
	grpc, named   bool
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
		r.ID, p.named = llm.RequestID, true
		r.Model = cmp.Or(llm.Model, r.Model)
	}
	// A stream sends nothing for a request that was cancelled in the queue, which
	// unlike a refused one is released.
	if p.grpc && r.Ending == phase.Failed && len(steps) > 0 && steps[0].Released != 0 {
		r.Ending = phase.Aborted
	}
	if !last && (llm == nil || llm.compute.Start == 0 || !p.reader.models.isSurelyLLM(llm)) {
		return false
	}
	if last && len(steps) > 0 {
		p.reader.models.learn(&steps[0])
	}

	switch {
	case llm != nil:
		p.addPhases(r, llm)
	case len(steps) == 0 && p.firstResponse != 0, p.streamedUntil != 0 && len(p.reader.models.llms) == 0:
		r.Skip(phase.SpansMissing)
	}
	p.reader.nodes.Delete(p.key)
	for i := range steps {
		p.reader.nodes.Delete(p.key.With(steps[i].ID))
	}
	return true
}

// walk appends the calls below a span, at any depth.
func (p *request) walk(steps []step, parent pcommon.SpanID) []step {
	add := func(n *node, top bool) {
		for _, c := range n.Calls {
			if len(steps) < maxSteps {
				steps = append(steps, step{call: c, top: top, leaf: true})
			}
		}
	}
	if n := p.reader.nodes.Get(p.key.With(parent)); n != nil {
		add(n, true)
	}
	for i := 0; i < len(steps); i++ {
		if n := p.reader.nodes.Get(p.key.With(steps[i].ID)); n != nil {
			steps[i].compute, steps[i].leaf = n.Compute, len(n.Calls) == 0
			add(n, false)
		}
	}
	return steps
}

func (p *request) addPhases(r *phase.Request, llm *step) {
	began := llm.compute.Start
	switch {
	case llm.Queued == 0:
		r.Skip(phase.Missing)
	case began != 0:
		r.Add(phase.Queue, phase.Measured, llm.Queued, began)
	case p.streamedUntil != 0 || !llm.leaf || llm.top && llm.Released != 0 && phase.Between(llm.Released, p.firstResponse) > replyLag:
		r.Skip(phase.SpansMissing) // It ran, so its compute span was lost.
	case llm.Released != 0:
		// A timeout, a cancellation and a cache hit all look like this.
		r.Add(phase.Queue, phase.Estimated, llm.Queued, llm.Released)
		r.EndIn(phase.Queue, r.Ending)
	}
	if began == 0 || p.firstResponse == 0 {
		return
	}
	// Both hold the engine's own queue, which Triton cannot see.
	if p.streamedUntil == 0 {
		r.Add(phase.Inference, phase.Estimated, began, p.firstResponse)
		r.EndIn(phase.Inference, r.Ending)
		return
	}
	r.Add(phase.Prefill, phase.Estimated, began, p.firstResponse)
	r.Add(phase.Decode, p.decodeTiming, p.firstResponse, p.streamedUntil)
}
