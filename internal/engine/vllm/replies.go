package vllm

import (
	"bytes"
	"fmt"
	"strings"
	"time"

	"github.com/phasetree/phasetree/internal/base/jsonpick"
	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/engine/reply"
	"github.com/phasetree/phasetree/internal/model/phase"
)

// The durations of --enable-per-request-metrics, which equal those of the span.
const (
	queueMS   = "metrics.queue_time_ms"
	prefillMS = "metrics.time_to_first_token_ms" // counted from scheduling
	decodeMS  = "metrics.generation_time_ms"
	// inEvent is where a stream of the Responses API has them.
	inEvent = "response."
)

// What a router adds to the two legs of a disaggregated request.
const (
	askedToFetch = "kv_transfer_params.do_remote_prefill"
	askedToKeep  = "kv_transfer_params.do_remote_decode"
)

// Its page has every request metric, so the proxy makes none.
var replies = engine.Replies{
	Fields: reply.Fields{
		"system_fingerprint": func(r *reply.Reply, v jsonpick.Value) {
			if bytes.HasPrefix(v.Raw, []byte("vllm-")) {
				r.Engine = Name
			}
		},
	},
	Keep:      []string{queueMS, prefillMS, decodeMS, inEvent + queueMS, inEvent + prefillMS, inEvent + decodeMS},
	KeepAsked: []string{askedToFetch, askedToKeep},
	Place:     placeReply,
}

func placeReply(x *reply.Exchange, p *reply.Placement) bool {
	switch {
	case x.Asked.Has(askedToFetch):
		p.Role = phase.RoleDecode
	case x.Asked.Has(askedToKeep):
		p.Role = phase.RolePrefill
	}
	prefix := ""
	if x.Body.Values.Has(inEvent + prefillMS) {
		prefix = inEvent
	}
	stated := func(path string) engine.Stated { return engine.StatedAt(x, prefix+path, time.Millisecond) }
	queue, prefill, decode := stated(queueMS), stated(prefillMS), stated(decodeMS)
	g, ok := engine.GenerationOf(x, p, queue, prefill, decode)
	if !ok {
		if p.Role == phase.RoleDecode && p.Note == "" && x.Body.Streamed && x.Body.FirstOutput != 0 {
			return placeUntimedLeg(x, p)
		}
		return false
	}
	if decode.OK {
		// A client that reads slowly makes the stream outlast the generation.
		g.LastToken = min(g.LastToken, phase.After(g.FirstToken, decode.Value))
	}
	queued := phase.After(g.Scheduled, -queue.Value)
	before := phase.Between(x.ReadyBetween(x.Start, queued), queued)

	switch {
	case !fetchedCache(p) && p.Role == "" && queue.Value >= time.Millisecond && before > max(reply.Overhead, prefill.Value):
		// A router's prefill leg would leave just this gap, and the reply would be the decode leg's.
		// No transfer is over in less than a millisecond.
		p.Add(phase.Queue, phase.Estimated, queued, g.Scheduled)
		p.Note = fmt.Sprintf("%v before the queue is in no stated timing: tokenizing, media, or a prefill on another server, whose KV transfer is then in the queue",
			before.Round(time.Millisecond))
	case !fetchedCache(p):
		p.Add(phase.Queue, phase.Derived, queued, g.Scheduled)
	case prefill.Value > phase.ShortWait+4*decode.Value/time.Duration(max(1, p.OutputTokens.Value-1)):
		// Far more than a step: the fetch failed or was partial, and this server prefilled.
		p.Add(phase.QueueOrTransfer, phase.Estimated, queued, g.Scheduled)
	default:
		wait := phase.KVTransfer
		if queue.Value > phase.ShortWait {
			wait = phase.QueueOrTransfer
		}
		p.Add(wait, phase.Estimated, queued, g.Scheduled)
		// The leg's "prefill" is one step that recomputes the last prompt token.
		p.Add(phase.Decode, phase.Derived, g.Scheduled, g.LastToken)
		p.FirstToken = max(g.FirstToken, x.Start)
		p.Note = "the prompt was prefilled on another server"
		return true
	}
	g.AddTo(p, phase.Derived)
	return true
}

// fetchedCache reports whether the reply is a decode leg's. In front of a router
// the request does not say so, but vllm-router's id does, and so does a prompt
// that was cached whole: a local hit always leaves a token to compute.
func fetchedCache(p *reply.Placement) bool {
	return p.Role == phase.RoleDecode ||
		p.Role == "" && (strings.Contains(p.ID, "___decode_addr_") || p.InputTokens.Value > 0 && p.CachedTokens == p.InputTokens)
}

// placeUntimedLeg keeps the wait for a decode leg's first token from passing for a prefill.
func placeUntimedLeg(x *reply.Exchange, p *reply.Placement) bool {
	p.Note = "the reply states no timings, so the wait includes the first step"
	p.FromStream(x, x.Start)
	if len(p.Phases) > 0 && p.Phases[0].Kind == phase.Prefill {
		p.Phases[0].Kind = phase.QueueOrTransfer
	}
	return true
}
