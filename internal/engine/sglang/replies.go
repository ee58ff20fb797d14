package sglang

import (
	"cmp"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/base/jsonpick"
	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/engine/reply"
	"github.com/phasetree/phasetree/internal/model/phase"
)

// The fields of meta_info that --enable-metrics adds. Instants are Unix seconds.
const (
	receivedAt   = "request_received_ts"
	dispatchedAt = "api_server_dispatch_finish_ts"
	scheduledAt  = "forward_entry_time"
	prefilledAt  = "prefill_finished_time"
	adoptedAt    = "decode_prebuilt_finish_time" // only on a decode leg
	finishedAt   = "request_finished_ts"
	queueSeconds = "queue_time"
	retractions  = "num_retractions"
)

// Where meta_info lies in a reply of /generate, and in a chat with return_meta_info.
const (
	inGenerate = "meta_info."
	inChat     = "choices.meta_info."
)

// askedRoom is what a router adds to both legs of a disaggregated request.
const askedRoom = "bootstrap_room"

// Its page has every request metric, so the proxy makes none.
var replies = engine.Replies{
	Endpoints: map[string]string{"/generate": reply.TextCompletion},
	Fields: reply.Fields{
		"meta_info.weight_version": onOwnField,
		"choices.matched_stop":     onOwnField,
	},
	Keep:      metaInfoPaths(),
	KeepAsked: []string{askedRoom},
	Correct:   nameModel,
	Place:     placeReply,
}

func onOwnField(r *reply.Reply, _ jsonpick.Value) { r.Engine = Name }

func metaInfoPaths() (paths []string) {
	for _, key := range []string{receivedAt, dispatchedAt, scheduledAt, prefilledAt, adoptedAt, finishedAt, queueSeconds, retractions} {
		paths = append(paths, inGenerate+key, inChat+key)
	}
	return paths
}

// nameModel makes up for /generate, where neither request nor reply has a model.
func nameModel(x *reply.Exchange) {
	if x.Model() != "" || x.Status == 0 {
		return
	}
	if models := engine.ModelsIn(x.Get(engine.ModelsPath)); len(models) == 1 {
		x.Body.Model = models[0]
	}
}

// metaInfo holds a reply's instants, on the proxy's clock; zero where it has none.
type metaInfo struct {
	received, dispatched, scheduled, prefilled, adopted, finished pcommon.Timestamp

	timing    phase.Timing
	queue     engine.Stated
	retracted bool
}

func placeReply(x *reply.Exchange, p *reply.Placement) bool {
	m, ok := readMetaInfo(x, p)
	if !ok {
		return false
	}
	// The earliest that the scheduler can have had it.
	arrived := min(cmp.Or(m.dispatched, m.received, x.Start), m.scheduled)
	queued, queueTiming := max(arrived, phase.After(m.scheduled, -m.queue.Value)), m.timing
	if m.retracted {
		queueTiming = phase.Estimated // queue_time adds up the later waits too.
		p.Note = "it was retracted, and waited again inside decode"
	}
	last := cmp.Or(m.finished, x.LastToken())
	isLeg := x.Asked.Has(askedRoom)

	switch {
	case m.adopted != 0:
		if isLeg {
			p.Role = phase.RoleDecode
		}
		p.Note = cmp.Or(p.Note, "kv_wait holds the prefill leg, the transfer, and any wait for KV memory on the decode server")
		p.Add(phase.KVWait, phase.Estimated, arrived, queued)
		p.Add(phase.DecodeQueue, queueTiming, queued, m.scheduled)
		p.Add(phase.Decode, m.timing, m.scheduled, last)
		p.FirstToken = min(max(m.adopted, x.Start), x.End)
	case isLeg && p.OutputTokens.Value <= 1:
		p.Role = phase.RolePrefill
		// queue_time leaves out the wait for the decode server to make room.
		p.Add(phase.Queue, phase.Estimated, arrived, m.scheduled)
		p.Add(phase.Prefill, m.timing, m.scheduled, m.prefilled)
		// The server sees the transfer's end only when it next polls.
		p.Add(phase.KVTransfer, phase.Estimated, m.prefilled, last)
	default:
		p.Add(phase.Queue, queueTiming, queued, m.scheduled)
		engine.Generation{Scheduled: m.scheduled, FirstToken: m.prefilled, LastToken: last}.AddTo(p, m.timing)
	}
	return true
}

func readMetaInfo(x *reply.Exchange, p *reply.Placement) (metaInfo, bool) {
	values, prefix := x.Body.Values, inGenerate
	if values.Has(inChat + scheduledAt) {
		prefix = inChat
	}
	at := func(key string) pcommon.Timestamp {
		const year2200 = 7e9
		if seconds := values[prefix+key]; seconds > 0 && seconds < year2200 {
			return pcommon.Timestamp(seconds * float64(time.Second))
		}
		return 0
	}
	m := metaInfo{
		received: at(receivedAt), dispatched: at(dispatchedAt), scheduled: at(scheduledAt),
		prefilled: at(prefilledAt), adopted: at(adoptedAt), finished: at(finishedAt),
		queue: engine.StatedAt(x, prefix+queueSeconds, time.Second), retracted: values[prefix+retractions] > 0,
	}
	firstToken := cmp.Or(m.adopted, m.prefilled)
	if x.Body.Generations > 1 || m.scheduled == 0 || firstToken == 0 {
		return m, false
	}
	first, last := cmp.Or(m.received, m.scheduled), cmp.Or(m.finished, firstToken)
	switch {
	case !m.queue.OK && !m.queue.Absent():
		return m, p.Refuse(m.queue.Why)
	case min(phase.Between(first, m.scheduled), phase.Between(m.scheduled, firstToken), phase.Between(firstToken, last)) < -phase.Jitter:
		return m, p.Refuse(phase.Invalid)
	case phase.Between(first, last) > x.Duration()+phase.Jitter:
		return m, p.Refuse(phase.TooLarge)
	case m.finished == 0 && !x.Body.Streamed:
		return m, false
	}

	// The clocks agree if the instants fall where the proxy saw them. If they do
	// not, move them as late as the reply allows.
	slack := phase.Between(last, x.LastToken())
	if x.Body.Streamed && x.Body.FirstOutput != 0 {
		slack = min(slack, phase.Between(firstToken, x.Body.FirstOutput))
	}
	if slack >= -phase.Jitter && phase.Between(x.Start, first) >= -phase.Jitter && m.received != 0 {
		m.timing = phase.Measured
		return m, true
	}
	m.timing = phase.Derived
	shift := max(slack, phase.Between(first, x.Start))
	for _, t := range [...]*pcommon.Timestamp{&m.received, &m.dispatched, &m.scheduled, &m.prefilled, &m.adopted, &m.finished} {
		if *t != 0 {
			*t = phase.After(*t, shift)
		}
	}
	return m, true
}
