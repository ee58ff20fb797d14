package report

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	"go.uber.org/zap"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/engine/reply"
	"github.com/phasetree/phasetree/internal/proxy"
)

const (
	probeTimeout = 2 * time.Second
	// An answer lapses, because another engine or release may take over the port.
	answerLife = time.Minute
	probeRetry = 5 * time.Second
)

// Other stands for a server that is none of the engines we know. It may have a
// metrics page of its own, so the proxy makes no metrics for it.
var Other = &engine.Engine{Name: "openai_compatible", Title: "an OpenAI-compatible server", Replies: &engine.Replies{Place: placeImitated}}

// placeImitated uses the timings of whichever engine a server imitates, or passes on.
func placeImitated(x *reply.Exchange, p *reply.Placement) bool {
	for _, e := range proxy.Engines {
		if e.Replies.Place == nil {
			continue
		}
		if e.Replies.Place(x, p) {
			return true
		}
		if p.Note != "" { // It found timings, and refused them.
			break
		}
	}
	return false
}

// identifier finds out what is upstream. It asks only a server that has just
// answered, so the engine may start at any time. It is not safe for concurrent use.
type identifier struct {
	upstream *url.URL
	client   http.Client
	logger   *zap.Logger
	given    *engine.Engine // nil if it is to be detected
	engine   *engine.Engine
	until    time.Time
	pages    map[string]cachedPage
}

type cachedPage struct {
	body  []byte
	until time.Time
}

func newIdentifier(s *Settings) *identifier {
	return &identifier{
		upstream: s.Upstream, logger: s.Receiver.Logger, given: s.Engine, pages: map[string]cachedPage{},
		client: http.Client{
			Transport: s.Transport,
			Timeout:   probeTimeout,
			// The upstream is the only server that we call.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
}

// engineOf names the engine that served a call.
func (id *identifier) engineOf(ctx context.Context, call *proxy.Call) *engine.Engine {
	if call.Break == reply.Unreachable {
		id.until = time.Time{}
		clear(id.pages)
	}
	switch now, known := call.End.AsTime(), cmp.Or(id.given, call.Engine); {
	case known != nil:
		id.set(known, now)
	case mayAsk(call) && !now.Before(id.until):
		found, err := proxy.Detect(ctx, &id.client, id.upstream, proxy.Engines)
		switch {
		case err == nil:
			id.set(cmp.Or(found, Other), now)
		case errors.Is(err, proxy.ErrUnauthorized): // What an earlier reply gave away stands.
			id.set(cmp.Or(id.engine, Other), now)
		default:
			id.until = now.Add(probeRetry)
		}
	}
	return cmp.Or(id.engine, Other)
}

// mayAsk is false where a question would fail, or hold up the collector's stop.
func mayAsk(call *proxy.Call) bool {
	return call.Break != reply.Unreachable && call.Break != reply.ShutDown
}

func (id *identifier) set(found *engine.Engine, now time.Time) {
	if found != id.engine {
		if id.given == nil {
			id.logger.Info("Detected the engine", zap.String("engine", found.Name), zap.Stringer("upstream", id.upstream))
		}
		if found.Spans != nil {
			id.logger.Warn("This engine can also trace by itself; if it does, each request has two trees and counts twice in phase metrics, so use only one of the two",
				zap.String("engine", found.Name))
		}
	}
	id.engine, id.until = found, now.Add(answerLife)
}

// page is the upstream's page at a path, as of a call. The last one stands if it cannot be had.
func (id *identifier) page(ctx context.Context, call *proxy.Call, path string) []byte {
	cached, now := id.pages[path], call.End.AsTime()
	if mayAsk(call) && !now.Before(cached.until) {
		cached.until = now.Add(probeRetry)
		if page, err := proxy.Get(ctx, &id.client, id.upstream, path); err == nil && page.Status < http.StatusInternalServerError {
			cached = cachedPage{page.Body, now.Add(answerLife)}
		}
		id.pages[path] = cached
	}
	return cached.body
}
