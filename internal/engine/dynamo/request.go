package dynamo

import (
	"cmp"
	"slices"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

const (
	// noModel is Dynamo's name for any model that it does not serve.
	noModel = "unknown_model"
	// maxDepth is well above the handlers between a request span and its hops.
	maxDepth = 4
)

// request is a request span that waits for the spans below it, and for
// its record if it lacks its first token.
type request struct {
	reader  *reader
	key     spanio.Key
	join    *join
	summary summary
	ttft    engine.Stated // as the client saw it
	// counted says that the span has the token counts. A cancelled one mostly has not, nor its ttft.
	counted       bool
	disaggregated bool
	// failed is the span's status. A request that migrates and succeeds has it too.
	failed bool
}

func (rd *reader) Read(span ptrace.Span, r *phase.Request) engine.Pending {
	p := &request{reader: rd, key: spanio.KeyOf(span), summary: summaryOf(span), failed: spanio.Failed(span)}
	r.ID = p.summary.ID
	var prefillWorker string
	for key, value := range span.Attributes().All() {
		switch key {
		case "request_id":
			r.ID = spanio.Text(value)
		case "model":
			p.summary.add(summary{Model: spanio.Text(value)})
		case "request.outcome":
			p.summary.add(summary{Completed: true, Ending: endingOf(value.Str())})
		case "input_tokens":
			// It is 0 until the first token comes.
			if count := countOf(value); count.Value > 0 {
				r.InputTokens = count
			}
		case "output_tokens":
			r.OutputTokens = countOf(value)
		case "ttft_ms":
			p.ttft = engine.StatedIn(numberOf(value), time.Millisecond).Within(r.Duration())
		case "prefill_worker_id":
			prefillWorker = spanio.Short(value.AsString())
		case "decode_worker_id":
			r.Worker = spanio.Short(value.AsString())
		}
	}
	p.counted = r.OutputTokens.Known
	p.disaggregated = prefillWorker != "" && r.Worker != "" && prefillWorker != r.Worker
	if prefillWorker != "" && prefillWorker == r.Worker {
		r.Role = phase.RoleUnified
	}
	p.join = rd.joins.addSpan(p.key, r)
	if record := p.join.recorded(); record != nil {
		record.describe(span.Attributes())
	}
	return p
}

func (p *request) Resolve(r *phase.Request, last bool) bool {
	below := children{Summary: p.summary}
	keys := p.gather(p.key, &below, nil, 0)
	slices.SortFunc(below.Hops, func(a, b hop) int {
		return cmp.Or(cmp.Compare(a.Start, b.Start), slices.Compare(a.ID[:], b.ID[:]))
	})

	r.Ending, r.Failure, r.Model = below.Summary.Ending, below.Summary.Failure, cmp.Or(below.Summary.Model, r.Model)
	if p.failed && !below.Summary.Completed {
		r.Ending = phase.Failed
	}
	if below.Summary.Batch {
		r.InputTokens, r.OutputTokens = phase.Count{}, phase.Count{} // They are one prompt's.
	}
	refused := r.Model == noModel
	if refused {
		r.Model, r.Note = "", "the frontend serves no such model"
	}
	if !refused {
		p.reader.workers.add(r.Worker, below.Summary.Model, "")
	}
	record := p.join.recorded()
	if record != nil {
		record.addCounts(r)
	}
	if !last && !refused && !p.complete(&below, record) {
		return false
	}

	switch attempts := attemptsOf(below.Hops); {
	case len(attempts) > 0:
		first := p.firstToken(r, &below, record, attempts)
		place(r, attempts, first)
		if r.Ending == phase.Completed {
			p.reader.workers.add(r.Worker, "", attempts[0].backend())
		}
	case record != nil:
		record.addPhases(r)
	case below.Routed != 0:
		add(r, phase.Queue, phase.Measured, r.Start, below.Routed)
		if r.Ending == phase.Completed || r.OutputTokens.Value > 0 {
			r.Skip(phase.SpansMissing)
		} else if phase.Between(below.Routed, r.End) < noticeable {
			r.EndIn(phase.Queue, r.Ending)
		}
	case r.Ending == phase.Completed:
		r.Skip(phase.SpansMissing)
	}
	p.join.settle()
	for _, key := range keys {
		p.reader.children.Delete(key)
	}
	return true
}

// gather adds up all that is noted below a span, and appends the notes' keys.
func (p *request) gather(key spanio.Key, into *children, keys []spanio.Key, depth int) []spanio.Key {
	c := p.reader.children.Get(key)
	if c == nil || depth > maxDepth || len(keys) > maxChildren || slices.Contains(keys, key) {
		return keys
	}
	keys = append(keys, key)
	into.Hops = append(into.Hops, c.Hops[:min(len(c.Hops), maxChildren-len(into.Hops))]...)
	into.Summary.add(c.Summary)
	into.Routed, into.Streamed = earliest(into.Routed, c.Routed), earliest(into.Streamed, c.Streamed)
	for _, handler := range c.Handlers {
		keys = p.gather(key.With(handler), into, keys, depth+1)
	}
	return keys
}

// complete reports whether the hops tell the whole request, and its first token is known.
func (p *request) complete(below *children, record *Record) bool {
	if !below.Summary.Completed || below.Summary.Batch || len(below.Hops) == 0 {
		return false
	}
	final := below.Hops[len(below.Hops)-1]
	if final.Role == phase.RolePrefill {
		return final.Ending != phase.Completed && final.Ending == below.Summary.Ending
	}
	var prefills int64
	for _, h := range below.Hops {
		if h.Role == phase.RolePrefill {
			prefills++
		}
	}
	switch disaggregated := p.disaggregated || final.Role == phase.RoleDecode || record != nil && record.disaggregated(); {
	case final.Ending != below.Summary.Ending, int64(len(below.Hops))-prefills <= final.Attempt, disaggregated && prefills <= final.Attempt:
		return false
	default:
		// Without the workers' ids, only the KV router says whether a prefill hop is still to come.
		return record != nil || p.ttft.OK || p.counted && final.Role != ""
	}
}

// firstToken is when the client got its first token; zero if it got none, or if nothing tells.
func (p *request) firstToken(r *phase.Request, below *children, record *Record, attempts []attempt) pcommon.Timestamp {
	switch {
	case p.ttft.OK:
		return phase.After(cmp.Or(below.Summary.Received, r.Start), p.ttft.Value)
	case !p.ttft.Absent():
		r.Skip(p.ttft.Why)
		return 0
	case r.OutputTokens == phase.CountOf(0):
		return 0
	case record != nil:
		return record.firstToken(attempts[0].returnsToken())
	default:
		return below.Streamed
	}
}
