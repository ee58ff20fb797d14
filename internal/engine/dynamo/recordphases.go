package dynamo

import (
	"cmp"
	"fmt"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/phase"
)

// Backend is the engine of Dynamo's workers, which a record does not name; empty if unknown.
type Backend string

// Validate checks that the backend is one that Dynamo has.
func (b Backend) Validate() error {
	if b != "" && b != "sglang" && !b.returnsToken() {
		return fmt.Errorf("%q is no backend of Dynamo's; use vllm, sglang or tensorrt_llm, or leave it unset", string(b))
	}
	return nil
}

// returnsToken says that a record's ttft_ms is the prefill worker's, so the
// decode worker's window follows it. With SGLang the window ends at it.
func (b Backend) returnsToken() bool { return b == "vllm" || b == "tensorrt_llm" }

func (rec *Record) aggregated() bool {
	return rec.prefillWorker != "" && rec.prefillWorker == rec.decodeWorker
}

func (rec *Record) disaggregated() bool { return !rec.aggregated() && !rec.window.Absent() }

// cutShort reports whether the request reached a worker and gave the client no token.
func (rec *Record) cutShort() bool {
	return rec.dispatched.OK && (rec.ttft.Absent() && !rec.output.Known || rec.output == phase.CountOf(0))
}

// firstToken is when the client got its first token; zero if the record does not tell.
func (rec *Record) firstToken(returnsToken bool) pcommon.Timestamp {
	first := rec.ttft
	if returnsToken {
		first.Value, first.OK = first.Value+rec.window.Value, first.OK && rec.window.OK
	}
	if !first.Within(rec.span.Duration()).OK {
		return 0
	}
	return phase.After(rec.span.Start, first.Value)
}

// addCounts fills in the counts that a request lacks.
func (rec *Record) addCounts(r *phase.Request) {
	r.InputTokens, r.OutputTokens, r.CachedTokens = cmp.Or(r.InputTokens, rec.input), cmp.Or(r.OutputTokens, rec.output), cmp.Or(r.CachedTokens, rec.cached)
}

// addPhases gives the record's phases to a request span whose own hops are missing.
func (rec *Record) addPhases(r *phase.Request) {
	own := phase.Request{Interval: rec.span}
	rec.fill(&own)
	for _, p := range own.Phases {
		add(r, p.Kind, p.Timing, p.Start, p.End)
	}
	if own.ToFirstToken > 0 {
		r.ToFirstToken = phase.Between(r.Start, own.Start) + own.ToFirstToken
	}
	if last := r.Last(); last != nil && phase.Between(last.End, r.End) < noticeable {
		last.Ending = r.Ending
	}
	r.Worker, r.Role, r.Skips = own.Worker, cmp.Or(own.Role, r.Role), own.Skips
}

// fill describes the record's request in r, whose interval is the record's.
func (rec *Record) fill(r *phase.Request) {
	r.ID, r.Model, r.Ending = rec.id, cmp.Or(rec.model, r.Model), rec.ending
	r.Worker = scheduler(rec.decodeWorker, rec.decodeRank)
	rec.addCounts(r)
	if rec.aggregated() {
		r.Role = phase.RoleUnified
	}
	dispatched, ttft, total := rec.dispatched.Within(r.Duration()), rec.ttft.Within(r.Duration()), rec.total
	if ttft.OK {
		dispatched = dispatched.Within(ttft.Value)
	}
	if dispatched.Absent() && ttft.Absent() {
		r.Note = "the record has no timings: the request never reached a worker, or Dynamo 1.4 lacked the KV router or a session header"
		r.Skip(phase.Missing)
		return
	}

	engine.AddBetween(r, phase.Queue, phase.Derived, engine.AtStart, dispatched)
	if rec.cutShort() {
		r.Note = "the request was cancelled or failed before its first token"
		if ttft.Absent() {
			ttft = total
		}
		engine.AddBetween(r, phase.Prefill, phase.Estimated, dispatched, ttft)
		r.EndIn(phase.Prefill, rec.ending)
		return
	}
	if ttft.OK {
		r.ToFirstToken = ttft.Value
	}
	decoding, timing := rec.addUntilDecode(r, dispatched, ttft)
	if rec.output != phase.CountOf(1) {
		engine.AddBetween(r, phase.Decode, timing, decoding, total)
		r.EndIn(phase.Decode, rec.ending)
	}
}

// addUntilDecode adds the prefill, which holds the worker's own queue, and the
// decode worker's window. It says where the decode starts, and how surely.
func (rec *Record) addUntilDecode(r *phase.Request, dispatched, ttft engine.Stated) (engine.Stated, phase.Timing) {
	if !ttft.OK || !rec.disaggregated() {
		engine.AddBetween(r, phase.Prefill, phase.Estimated, dispatched, ttft)
		return ttft, phase.Derived
	}
	before, after := rec.window.Within(ttft.Value-dispatched.Value), rec.window.Within(r.Duration()-ttft.Value)
	// With no backend to go by, a window that fits on one side only lies there.
	switch unknown := rec.backend == ""; {
	case before.OK && (rec.backend == "sglang" || unknown && !after.OK):
		before.Value = max(ttft.Value-before.Value, dispatched.Value)
		engine.AddBetween(r, phase.Prefill, phase.Estimated, dispatched, before)
		engine.AddBetween(r, phase.DecodeQueue, phase.Estimated, before, ttft)
		return ttft, phase.Derived
	case after.OK && (rec.backend.returnsToken() || unknown && !before.OK):
		after.Value += ttft.Value
		engine.AddBetween(r, phase.Prefill, phase.Estimated, dispatched, ttft)
		engine.AddBetween(r, phase.QueueOrTransfer, phase.Estimated, ttft, after)
		return after, phase.Derived
	case unknown && before.OK:
		r.Note = "the prefill or the decode holds the wait on the decode worker; set the dynamo connector's backend to tell which"
	case rec.window.OK:
		r.Skip(phase.TooLarge)
	default:
		r.Skip(rec.window.Why)
	}
	engine.AddBetween(r, phase.Prefill, phase.Estimated, dispatched, ttft)
	return ttft, phase.Estimated
}

// scheduler names one of a worker's data-parallel ranks, each of which has its own queue.
func scheduler(worker, rank string) string {
	if worker == "" || rank == "" || rank == "0" {
		return worker
	}
	return worker + "/" + rank
}
