package triton

import (
	"cmp"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/model/phase"
)

// choose finds the LLM among the steps: the last that can have generated the
// reply, or else the one that kept the request longest.
func (p *request) choose(steps []step) *step {
	var generator, slowest *step
	var longest time.Duration
	for i := range steps {
		s := &steps[i]
		if !p.reader.models.mayBeLLM(s) {
			continue
		}
		returned, next := max(s.Queued, s.Released, s.compute.End), p.nextAfter(s, steps)
		if p.generated(s, returned, next) && (generator == nil || cmp.Or(cmp.Compare(s.Queued, generator.Queued), cmp.Compare(generator.Model, s.Model)) > 0) {
			generator = s
		}
		// A backend that hands the work to its engine returns at once, so the silence after it counts too.
		if held := phase.Between(s.Queued, max(returned, next)); slowest == nil || held > longest || held == longest && s.Model < slowest.Model {
			slowest, longest = s, held
		}
	}
	return cmp.Or(generator, slowest)
}

// generated reports whether a step can be the source of a streamed reply. A
// tokenizer is followed at once by the next step, and a detokenizer runs for each
// response. An LLM outlasts the first response, or hands off and leaves a silence.
func (p *request) generated(s *step, returned, next pcommon.Timestamp) bool {
	return p.streamedUntil != 0 && !s.Repeated && s.Queued < p.firstResponse &&
		max(phase.Between(p.firstResponse, returned), phase.Between(returned, next)) > phase.Jitter
}

// nextAfter is when the step after s was queued, or the first response came.
func (p *request) nextAfter(s *step, steps []step) pcommon.Timestamp {
	next := p.firstResponse
	for i := range steps {
		if other := &steps[i]; other.Queued > s.Queued {
			next = min(next, other.Queued)
		}
	}
	return next
}
