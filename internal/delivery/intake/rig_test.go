package intake

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/config/configmiddleware"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/extension/extensionmiddleware"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	"go.opentelemetry.io/collector/receiver/receivertest"
	"go.uber.org/goleak"
	"google.golang.org/grpc"

	"github.com/phasetree/phasetree/internal/testing/testbed"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is a guarded server on free ports, and the host and extension that it is started with.
type rig struct {
	component.StartFunc
	component.ShutdownFunc
	budget     *Budget
	middleware *Middleware
	grpc, http string
	stop       func()

	mu       sync.Mutex
	refusals map[Reason]int
}

var gateID = component.MustNewID("gate")

func (r *rig) GetExtensions() map[component.ID]component.Component {
	return map[component.ID]component.Component{gateID: r}
}

func (*rig) Authenticate(ctx context.Context, headers map[string][]string) (context.Context, error) {
	if len(headers["Key"])+len(headers["key"]) == 0 {
		return ctx, errors.New("no key")
	}
	return ctx, nil
}

func (r *rig) Budget() *Budget { return r.budget }

func (r *rig) GetGRPCServerOptions(context.Context) ([]grpc.ServerOption, error) {
	return r.middleware.ServerOptions(), nil
}

func (r *rig) GetHTTPHandler(context.Context) (extensionmiddleware.WrapHTTPHandlerFunc, error) {
	return func(_ context.Context, next http.Handler) (http.Handler, error) {
		return r.middleware.Handler(next), nil
	}, nil
}

func (r *rig) refused(_ context.Context, reason Reason) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.refusals[reason]++
}

type kind string

const own, stock, unguarded kind = "own", "stock", "unguarded"

func eachKind(t *testing.T, test func(*testing.T, kind)) {
	t.Helper()
	t.Parallel()
	for _, k := range []kind{own, stock} {
		t.Run(string(k), func(t *testing.T) {
			t.Parallel()
			test(t, k)
		})
	}
}

func start(tb testing.TB, k kind, budget *Budget, next consumer.Traces, edits ...func(*otlpreceiver.Config)) *rig {
	tb.Helper()
	r := &rig{budget: budget, grpc: testbed.FreeAddress(tb), http: testbed.FreeAddress(tb), refusals: map[Reason]int{}}
	factory := otlpreceiver.NewFactory()
	cfg, settings := factory.CreateDefaultConfig().(*otlpreceiver.Config), receivertest.NewNopSettings(factory.Type())
	overGRPC, overHTTP := cfg.Protocols.GRPC.GetOrInsertDefault(), &cfg.Protocols.HTTP.GetOrInsertDefault().ServerConfig
	overGRPC.NetAddr.Endpoint, overHTTP.NetAddr.Endpoint = r.grpc, r.http
	if k != unguarded {
		overGRPC.Middlewares = []configmiddleware.Config{{ID: gateID}}
		overHTTP.Middlewares = overGRPC.Middlewares
	}
	for _, edit := range edits {
		edit(cfg)
	}
	if k == own {
		server := NewServer(settings, Consumers{Traces: next}, r.refused)
		require.NoError(tb, server.Start(tb.Context(), r, cfg))
		r.stop = sync.OnceFunc(func() { server.Shutdown(context.Background()) })
	} else {
		r.middleware = NewMiddleware(NewGate(budget, r.refused), Paths{Traces: "/v1/traces"})
		server, err := factory.CreateTraces(tb.Context(), settings, cfg, next)
		require.NoError(tb, err)
		require.NoError(tb, server.Start(tb.Context(), r))
		r.stop = sync.OnceFunc(func() {
			r.middleware.Stop()
			assert.NoError(tb, server.Shutdown(context.Background()))
		})
	}
	tb.Cleanup(r.stop)
	return r
}

func usual() *Budget { return NewBudget(DefaultMemoryLimitMiB, time.Hour) }

func (r *rig) state() (used, uploads int) {
	r.budget.mu.Lock()
	defer r.budget.mu.Unlock()
	return r.budget.used, r.budget.uploads.Len()
}

func (r *rig) awaitUploads(t *testing.T, want int) {
	t.Helper()
	testbed.Until(t, func(c *assert.CollectT) {
		_, uploads := r.state()
		assert.Equal(c, want, uploads)
	})
}

// settles waits until nothing is held, and these refusals are counted.
func (r *rig) settles(t *testing.T, want map[Reason]int) {
	t.Helper()
	testbed.Until(t, func(c *assert.CollectT) {
		used, uploads := r.state()
		assert.Zero(c, used)
		assert.Zero(c, uploads)
		assert.Equal(c, want, r.counted())
	})
}

func (r *rig) counted() map[Reason]int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.refusals)
}
