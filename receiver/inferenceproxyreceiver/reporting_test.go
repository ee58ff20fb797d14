package inferenceproxyreceiver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

func TestTraceparent(t *testing.T) {
	const traceID, spanID = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
	r := start(t, generate)
	r.post(chat, "traceparent", "00-"+traceID+"-"+spanID+"-01", "tracestate", "vendor=1")
	continued := r.await(1)
	assert.Equal(t, traceID, continued.TraceID().String())
	assert.Equal(t, spanID, continued.ParentSpanID().String())
	assert.Equal(t, "vendor=1", continued.TraceState().AsRaw())

	r.post(chat, "traceparent", "00-"+traceID+"-"+spanID+"-00")
	r.post(chat, "traceparent", "nonsense")
	requests := r.stop()
	require.Len(t, requests, 2, "an unsampled call gets no span")
	assert.False(t, requests[1].TraceID().IsEmpty())
	assert.True(t, requests[1].ParentSpanID().IsEmpty())
	assert.EqualValues(t, 3, r.finished(), "but it is counted")
}

func TestDetection(t *testing.T) {
	for want, tc := range map[string]struct {
		server, path, page string
		probes             int32
	}{
		"llama_cpp":         {server: "llama.cpp"},
		"ollama":            {path: "/", page: "Ollama is running", probes: 2},
		"lmdeploy":          {path: "/v1/models", page: `{"data":[{"id":"m","owned_by":"lmdeploy"}]}`, probes: 2},
		"vllm":              {path: "/v1/models", page: `{"data":[{"id":"m","owned_by":"vllm"}]}`, probes: 1},
		"sglang":            {path: "/v1/models", page: `{"data":[{"id":"m","owned_by":"sglang"}]}`, probes: 1},
		"openai_compatible": {path: "/v1/models", page: `{"data":[{"id":"lmdeploy","owned_by":"me"}]}`, probes: 2},
	} {
		t.Run(want, func(t *testing.T) {
			var probes atomic.Int32
			r := start(t, func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Server", tc.server)
				if r.Method == http.MethodPost {
					generate(w, r)
					return
				}
				probes.Add(1)
				if r.URL.Path == tc.path {
					_, _ = io.WriteString(w, tc.page)
				}
			}, detect)
			r.post(chat)
			r.post(chat)
			requests := r.stop()
			require.Len(t, requests, 2)
			assert.Equal(t, want, requests[0].Attr(attr.Engine))
			assert.Equal(t, want, requests[1].Attr(attr.Engine))
			assert.Equal(t, tc.probes, probes.Load())
			assert.Equal(t, want == "vllm" || want == "sglang", r.logs.FilterMessageSnippet("counts twice").Len() == 1)
		})
	}
}

func TestTheReleaseIsAskedForOnce(t *testing.T) {
	var asked atomic.Int32
	r := start(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/api/version" {
			asked.Add(1)
			_, _ = io.WriteString(w, `{"version":"0.33.0"}`)
			return
		}
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(w, `{"done":true,"total_duration":9000,"prompt_eval_duration":4000,"eval_duration":4000}`)
	})
	r.post("/api/chat")
	r.post("/api/chat")
	r.stop()
	queues := slices.DeleteFunc(testbed.Spans(r.spans.AllTraces()...), func(s testbed.Span) bool { return s.Attr(attr.Phase) != "queue" })
	assert.Len(t, queues, 2, "an older release would show none")
	assert.EqualValues(t, 1, asked.Load())
}

func TestAnEngineThatStartsLate(t *testing.T) {
	address := testbed.FreeAddress(t)
	r := start(t, nil, detect, func(r *rig) { r.cfg.Upstream = "http://" + address })
	for range 2 {
		got := r.post(chat)
		assert.Equal(t, http.StatusBadGateway, got.status)
		assert.Contains(t, got.body, "the engine at http://"+address+" is down")
	}
	assert.Equal(t, "unreachable", r.await(2).Attr(attr.ErrorType))
	assert.Equal(t, 1, r.logs.FilterMessageSnippet("cannot be reached").Len(), "it is logged once")

	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", address)
	require.NoError(t, err)
	engine := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "Ollama is running")
	})}}
	engine.Start()
	defer engine.Close()
	assert.Equal(t, http.StatusOK, r.post(chat).status)
	assert.Equal(t, "ollama", r.await(3).Attr(attr.Engine))
}

func TestNoSecretReachesASpanOrALog(t *testing.T) {
	r := start(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		switch r.Header.Get("Case") {
		case "refusal":
			http.Error(w, `{"error":{"message":"cannot parse a secret"}}`, http.StatusBadRequest)
		case "no HTTP":
			conn, _, _ := w.(http.Hijacker).Hijack()
			_, _ = io.WriteString(conn, "secret\r\n\r\n")
			_ = conn.Close()
		default:
			generate(w, r)
		}
	}, func(r *rig) { r.cfg.Upstream += "#secret" })
	for name, want := range map[string]int{"reply": 200, "refusal": 400, "no HTTP": 502} {
		assert.Equal(t, want, r.post("/secret"+chat+"?key=secret", "Case", name, "Authorization", "Bearer secret").status)
	}
	require.Len(t, r.stop(), 3)
	for _, batch := range r.spans.AllTraces() {
		exported, err := new(ptrace.JSONMarshaler).MarshalTraces(batch)
		require.NoError(t, err)
		assert.NotContains(t, string(exported), "secret")
	}
	for _, entry := range r.logs.All() {
		assert.NotContains(t, fmt.Sprint(entry.Message, entry.ContextMap()), "secret")
	}
}

func TestAFailingPipelineFailsNoRequest(t *testing.T) {
	r := start(t, generate, func(r *rig) { r.traces = consumertest.NewErr(errors.New("full")) })
	for range 3 {
		assert.Equal(t, token+finish, r.post(chat).body)
	}
	r.stop()
	assert.Equal(t, 1, r.logs.FilterMessageSnippet("refuses").Len())
}

func TestAStuckPipelineHoldsUpNoRequest(t *testing.T) {
	const requests = 4500 // more than the queue and a batch hold
	unstick := make(chan struct{})
	r := start(t, generate, func(r *rig) {
		r.traces, _ = consumer.NewTraces(func(ctx context.Context, traces ptrace.Traces) error {
			<-unstick
			return r.spans.ConsumeTraces(ctx, traces)
		})
	})
	for range requests {
		require.Equal(t, token+finish, r.post(chat).body)
	}
	close(unstick)
	delivered := len(r.stop())

	dropped, err := r.telemetry.GetMetric("otelcol_inference_proxy_requests_dropped")
	require.NoError(t, err)
	assert.EqualValues(t, requests-delivered, dropped.Data.(metricdata.Sum[int64]).DataPoints[0].Value)
	assert.EqualValues(t, requests, r.finished(), "metrics lose nothing")
}

func TestShutdownGivesUpOnAStuckPipeline(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	r := start(t, generate, func(r *rig) {
		r.traces, _ = consumer.NewTraces(func(ctx context.Context, _ ptrace.Traces) error {
			cancel()
			<-ctx.Done()
			return ctx.Err()
		})
	})
	r.post(chat)
	<-ctx.Done()
	require.NoError(t, r.receiver.Shutdown(ctx))
	assert.Equal(t, 1, r.logs.FilterMessageSnippet("in time").Len())
}
