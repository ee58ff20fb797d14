package dynamo

import (
	"crypto/sha256"
	"fmt"

	"github.com/google/uuid"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

// Backend is the engine of Dynamo's workers, which a record does not name; empty if unknown.
type Backend string

// Validate checks that the backend is one that Dynamo has.
func (b Backend) Validate() error {
	if b != "" && b != "sglang" && !b.prefillGivesToken() {
		return fmt.Errorf("%q is no backend of Dynamo's; use vllm, sglang or tensorrt_llm, or leave it unset", string(b))
	}
	return nil
}

// prefillGivesToken says that ttft_ms is the prefill worker's, so the transfer
// follows it. With SGLang the same figure overlaps the prefill instead.
func (b Backend) prefillGivesToken() bool { return b == "vllm" || b == "tensorrt_llm" }

// Write appends the record's request span and its phases to dst.
func (rec *Record) Write(dst ptrace.SpanSlice, backend Backend) phase.Request {
	r := rec.request(backend)
	span := dst.AppendEmpty()
	span.SetName("llm_request")
	span.SetKind(ptrace.SpanKindServer)
	span.SetFlags(1) // sampled

	// A record has no trace id. Where the request id is a UUID it serves as one,
	// so that an operator can paste it into a search.
	digest := sha256.Sum256([]byte(rec.id))
	span.SetSpanID(pcommon.SpanID(digest[16:24]))
	span.SetTraceID(pcommon.TraceID(digest[:16]))
	if id, err := uuid.Parse(rec.id); err == nil && id != uuid.Nil {
		span.SetTraceID(pcommon.TraceID(id))
	}

	attrs := span.Attributes()
	attrs.EnsureCapacity(13)
	for _, a := range [...]struct{ key, value string }{
		{attr.ConversationID, rec.session},
		{"dynamo.parent_session_id", rec.parentSession},
		{"dynamo.x_request_id", rec.clientID},
		{"dynamo.prefill_worker_id", rec.prefillWorker},
		{"dynamo.decode_worker_id", rec.decodeWorker},
	} {
		if a.value != "" {
			attrs.PutStr(a.key, a.value)
		}
	}
	if rec.finish != "" {
		attrs.PutEmptySlice(attr.FinishReasons).AppendEmpty().SetStr(rec.finish)
	}
	if rec.ending != phase.Completed {
		attrs.PutStr(attr.ErrorType, rec.ending.String())
		span.Status().SetCode(ptrace.StatusCodeError)
	}
	spanio.Complete(dst, span, &r)
	return r
}

func (rec *Record) request(backend Backend) phase.Request {
	r := phase.Request{
		Interval: rec.span, Engine: Name, ID: rec.id, Model: rec.model,
		InputTokens: rec.input, OutputTokens: rec.output, CachedTokens: rec.cached,
		Phases: make([]phase.Phase, 0, 4),
	}
	if rec.prefillWorker != "" && rec.prefillWorker == rec.decodeWorker {
		r.Role = phase.RoleUnified
	}
	dispatched, first := rec.dispatched.Within(r.Duration()), rec.firstToken.Within(r.Duration())
	if first.OK {
		dispatched = dispatched.Within(first.Value)
	}
	switch {
	case dispatched.Absent() && first.Absent():
		r.Note = "the record has no timings: the request never reached a worker, or Dynamo 1.4 lacked the KV router or a session header"
		r.Skip(phase.Missing)
		return r
	case first.Absent():
		r.Note = "the request ended before its first token"
	}

	engine.AddBetween(&r, phase.Queue, phase.Derived, engine.AtStart, dispatched)
	// The worker's own queue is in here too.
	engine.AddBetween(&r, phase.Prefill, phase.Estimated, dispatched, first)

	decoding, timing := first, phase.Derived
	if first.OK && !rec.transfer.Absent() && r.Role != phase.RoleUnified && backend != "sglang" {
		timing = phase.Estimated // The transfer may be in it.
		if transfer := rec.transfer.Within(r.Duration() - first.Value); backend.prefillGivesToken() {
			transfer.Value += first.Value
			if engine.AddBetween(&r, phase.KVTransfer, phase.Estimated, first, transfer); transfer.OK {
				decoding, timing = transfer, phase.Derived
			}
		}
	}
	if rec.output != phase.CountOf(1) {
		engine.AddBetween(&r, phase.Decode, timing, decoding, rec.total)
		r.EndIn(phase.Decode, rec.ending)
	}
	return r
}
