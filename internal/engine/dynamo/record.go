package dynamo

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/valyala/fastjson"
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

// MaxRecord is the longest record in bytes. A prompt of a million tokens makes one of about 1.3 MB.
const MaxRecord = 4 << 20

// Record is a request_end record. It holds no text of the user's.
type Record struct {
	span                        phase.Interval
	id, clientID, model         string
	session, parentSession      string
	ending                      phase.Ending
	finish                      string
	prefillWorker, decodeWorker string
	decodeRank                  string
	input, output, cached       phase.Count
	dispatched, ttft, total     engine.Stated // from the start
	// window is the wait on a decode worker, which Dynamo calls the transfer.
	window  engine.Stated
	backend Backend
}

var parsers fastjson.ParserPool

// Parse reads one record, with or without the file sink's envelope. Its errors
// quote nothing, since a broken line may hold a prompt.
func Parse(text string) (Record, error) {
	text = strings.TrimLeft(text, "\ufeff \t\r\n")
	if !strings.HasPrefix(text, "{") || !strings.Contains(text, ".trace.v") {
		return Record{}, engine.ErrNoRecord
	}
	if !strings.Contains(text, `"request_end"`) && strings.Contains(text, `"event_type"`) {
		return Record{}, engine.ErrOtherEvent
	}
	if len(text) > MaxRecord {
		return Record{}, fmt.Errorf("the record is over %d MiB", MaxRecord>>20)
	}
	parser := parsers.Get()
	defer parsers.Put(parser)
	event, err := parser.Parse(text)
	if err != nil {
		return Record{}, errors.New("the record is cut off or is not valid JSON")
	}
	if inner := event.Get("event"); inner != nil {
		event = inner
	}
	switch schema := event.GetStringBytes("schema"); {
	case string(schema) != "dynamo.request.trace.v1" && string(schema) != "dynamo.agent.trace.v1":
		return Record{}, engine.ErrNoRecord
	case string(event.GetStringBytes("event_type")) != "request_end":
		return Record{}, engine.ErrOtherEvent
	}
	return read(event)
}

func read(event *fastjson.Value) (Record, error) {
	request := event.Get("request")
	r := Record{
		id:            text(request, "request_id"),
		clientID:      text(request, "x_request_id"),
		model:         text(request, "model"),
		session:       text(event, "agent_context", "session_id"),
		parentSession: text(event, "agent_context", "parent_session_id"),
		finish:        text(request, "finish_reason_metadata", "finish_reason"),
		prefillWorker: decimal(request.Get("worker", "prefill_worker_id")),
		decodeWorker:  decimal(request.Get("worker", "decode_worker_id")),
		decodeRank:    decimal(request.Get("worker", "decode_dp_rank")),
		input:         count(request.Get("input_tokens")),
		output:        count(request.Get("output_tokens")),
		cached:        count(request.Get("cached_tokens")),
		dispatched:    millis(request.Get("prefill_wait_time_ms")),
		ttft:          millis(request.Get("ttft_ms")),
		total:         millis(request.Get("total_time_ms")),
		window:        millis(request.Get("kv_transfer_estimated_latency_ms")),
	}
	// The client's reason says stop for a cancellation. The backend's may go on with an error's message.
	for _, reason := range [...]string{r.finish, string(event.GetStringBytes("request", "finish_reason_metadata", "backend_finish_reason"))} {
		if reason == "cancelled" || reason == "abort" {
			r.ending = phase.Aborted
		} else if strings.HasPrefix(reason, "error") {
			r.ending = phase.Failed
		}
	}
	if !r.input.Known {
		// A router that neither times nor counts reports the output as zero.
		r.output.Known = r.output.Known && (r.output.Value > 0 || r.dispatched.OK)
		r.input = count(request.Get("replay", "input_length"))
	}

	r.span = phase.Interval{Start: instant(request.Get("request_received_ms")), End: instant(event.Get("event_time_unix_ms"))}
	if r.span.End >= r.span.Start {
		r.total = r.total.Within(r.span.Duration() + time.Second)
	}
	if r.total.OK {
		r.span.End = phase.After(r.span.Start, r.total.Value)
	}
	switch {
	case r.id == "":
		return Record{}, errors.New("the record has no request_id")
	case r.span.Start == 0 || r.span.End < r.span.Start:
		return Record{}, errors.New("the record has no request_received_ms, or ends before it")
	}
	return r, nil
}

func text(v *fastjson.Value, path ...string) string {
	return spanio.Short(strings.ToValidUTF8(string(v.GetStringBytes(path...)), "\ufffd"))
}

// decimal is empty for zero. It is text, because workers' ids exceed what JSON readers and int64 can hold.
func decimal(v *fastjson.Value) string {
	if id := v.GetUint64(); id != 0 {
		return strconv.FormatUint(id, 10)
	}
	return ""
}

func count(v *fastjson.Value) phase.Count {
	if v == nil {
		return phase.Count{}
	}
	n, err := v.Int64()
	if err != nil {
		return phase.Count{}
	}
	return phase.CountOf(n)
}

// millis takes null for invalid: Dynamo leaves out a time that it lacks, and Rust's JSON writes NaN as null.
func millis(v *fastjson.Value) engine.Stated {
	if v == nil {
		return engine.Stated{}
	}
	n, err := v.Float64()
	if err != nil {
		return engine.Stated{Why: phase.Invalid}
	}
	return engine.StatedIn(n, time.Millisecond)
}

func instant(v *fastjson.Value) pcommon.Timestamp {
	if ms := v.GetUint64(); ms < 1<<42 {
		return pcommon.Timestamp(ms * uint64(time.Millisecond))
	}
	return 0
}
