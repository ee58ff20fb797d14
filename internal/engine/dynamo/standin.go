package dynamo

import (
	"crypto/sha256"
	"time"

	"github.com/google/uuid"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

// Write appends the span that stands in for the record's request, and its
// phases, to dst. The span holds the whole record, so that standInRecord can read it back.
func (rec *Record) Write(dst ptrace.SpanSlice, backend Backend) phase.Request {
	rec.backend = backend
	r := phase.Request{Interval: rec.span, Engine: Name}
	rec.fill(&r)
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
	attrs.EnsureCapacity(16)
	rec.describe(attrs)
	for _, f := range rec.texts() {
		if *f.value != "" {
			attrs.PutStr(f.key, *f.value)
		}
	}
	for _, f := range rec.durations() {
		if f.value.OK {
			attrs.PutDouble(f.key, float64(f.value.Value)/float64(time.Millisecond))
		} else if !f.value.Absent() {
			attrs.PutDouble(f.key, -1)
		}
	}
	if rec.ending != phase.Completed || rec.cutShort() {
		span.Status().SetCode(ptrace.StatusCodeError)
	}
	if rec.ending == phase.Completed && rec.cutShort() {
		attrs.PutStr(attr.ErrorType, "aborted_or_failed")
	}
	spanio.Complete(dst, span, &r)
	return r
}

// standInRecord undoes Write.
func standInRecord(span ptrace.Span) *Record {
	attrs := span.Attributes()
	rec := &Record{
		span: spanio.IntervalOf(span),
		id:   spanio.TextOf(attrs, attr.RequestID), model: spanio.TextOf(attrs, attr.Model),
		session: spanio.TextOf(attrs, attr.ConversationID), parentSession: spanio.TextOf(attrs, keyParentSession),
	}
	for _, f := range rec.texts() {
		*f.value = spanio.TextOf(attrs, f.key)
	}
	for _, f := range rec.durations() {
		if v, ok := attrs.Get(f.key); ok {
			*f.value = engine.StatedIn(numberOf(v), time.Millisecond)
		}
	}
	for key, value := range attrs.All() {
		switch key {
		case attr.InputTokens:
			rec.input = spanio.Count(value)
		case attr.OutputTokens:
			rec.output = spanio.Count(value)
		case attr.CachedTokens:
			rec.cached = spanio.Count(value)
		case attr.FinishReasons:
			if value.Type() == pcommon.ValueTypeSlice && value.Slice().Len() > 0 {
				rec.finish = spanio.Text(value.Slice().At(0))
			}
		case attr.ErrorType:
			for _, ending := range [...]phase.Ending{phase.Aborted, phase.Failed} {
				if value.Str() == ending.String() {
					rec.ending = ending
				}
			}
		}
	}
	return rec
}

const keyParentSession = "dynamo.parent_session_id"

// describe adds what Dynamo's own request span lacks, and phase.Request has no place for.
func (rec *Record) describe(attrs pcommon.Map) {
	if rec.session != "" {
		attrs.PutStr(attr.ConversationID, rec.session)
	}
	if rec.parentSession != "" {
		attrs.PutStr(keyParentSession, rec.parentSession)
	}
	if rec.finish != "" {
		attrs.PutEmptySlice(attr.FinishReasons).AppendEmpty().SetStr(rec.finish)
	}
}

// field is a part of a record with its attribute.
type field[T any] struct {
	key   string
	value *T
}

func (rec *Record) texts() [5]field[string] {
	return [...]field[string]{
		{"dynamo.x_request_id", &rec.clientID},
		{"dynamo.prefill_worker_id", &rec.prefillWorker},
		{"dynamo.decode_worker_id", &rec.decodeWorker},
		{"dynamo.decode_dp_rank", &rec.decodeRank},
		{"dynamo.backend", (*string)(&rec.backend)},
	}
}

func (rec *Record) durations() [4]field[engine.Stated] {
	return [...]field[engine.Stated]{
		{"dynamo.prefill_wait_time_ms", &rec.dispatched},
		{"dynamo.ttft_ms", &rec.ttft},
		{"dynamo.kv_transfer_estimated_latency_ms", &rec.window},
		{"dynamo.total_time_ms", &rec.total},
	}
}
