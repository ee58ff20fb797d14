package report

import (
	"cmp"
	"context"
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
	// A verdict lapses, because another engine may take over the port.
	verdictLife = time.Minute
	probeRetry  = 5 * time.Second
)

// Other stands for a server that is none of the engines we know. It may have a
// metrics page of its own, so the proxy makes no metrics for it.
var Other = &engine.Engine{Name: "openai_compatible", Title: "an OpenAI-compatible server", Replies: &engine.Replies{}}

// Identifier finds out which engine is upstream. It is not safe for concurrent use.
type Identifier struct {
	upstream *url.URL
	client   http.Client
	logger   *zap.Logger
	fixed    bool
	engine   *engine.Engine
	until    time.Time
}

// NewIdentifier makes an identifier, which asks nothing if the engine is given.
func NewIdentifier(given *engine.Engine, upstream *url.URL, transport http.RoundTripper, logger *zap.Logger) *Identifier {
	return &Identifier{
		upstream: upstream, logger: logger, fixed: given != nil, engine: given,
		client: http.Client{
			Transport: transport,
			// The upstream is the only server that we call.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
}

// Engine names the engine that served a call. It asks only a server that has
// just answered, so the engine may start at any time.
func (id *Identifier) Engine(ctx context.Context, call *proxy.Call) *engine.Engine {
	switch now := call.End.AsTime(); {
	case id.fixed:
	case call.Engine != nil:
		id.settle(call.Engine, now)
	case call.Break == reply.Unreachable:
		id.until = time.Time{}
	case !now.Before(id.until):
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		if found, err := proxy.Detect(ctx, &id.client, id.upstream, proxy.Engines); err != nil {
			id.until = now.Add(probeRetry)
		} else {
			id.settle(cmp.Or(found, Other), now)
		}
	}
	return cmp.Or(id.engine, Other)
}

func (id *Identifier) settle(found *engine.Engine, now time.Time) {
	if found != id.engine {
		id.logger.Info("Detected the engine", zap.String("engine", found.Name), zap.Stringer("upstream", id.upstream))
	}
	id.engine, id.until = found, now.Add(verdictLife)
}
