package inferencereceiver

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/plog/plogotlp"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/pmetric/pmetricotlp"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/receivertest"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/testing/testbed"
	"github.com/phasetree/phasetree/receiver/inferencereceiver/internal/metadata"
)

// rig is a receiver on free ports.
type rig struct {
	cfg       *Config
	telemetry *componenttest.Telemetry
	logs      *observer.ObservedLogs
	grpc      *grpc.ClientConn
	httpURL   string
}

func newRig(t *testing.T, targets ...TargetConfig) *rig {
	t.Helper()
	r := &rig{cfg: createDefaultConfig().(*Config), telemetry: componenttest.NewTelemetry()}
	r.cfg.CollectionInterval, r.cfg.Targets = 200*time.Millisecond, targets
	protocols, grpcAddress, httpAddress := &r.cfg.OTLP.GetOrInsertDefault().Protocols, testbed.FreeAddress(t), testbed.FreeAddress(t)
	protocols.GRPC.GetOrInsertDefault().NetAddr.Endpoint = grpcAddress
	protocols.HTTP.GetOrInsertDefault().ServerConfig.NetAddr.Endpoint = httpAddress
	var err error
	r.grpc, err = grpc.NewClient(grpcAddress, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	r.httpURL = "http://" + httpAddress
	t.Cleanup(func() {
		assert.NoError(t, r.grpc.Close())
		assert.NoError(t, r.telemetry.Shutdown(context.WithoutCancel(t.Context())))
	})
	return r
}

// start makes the receiver for each consumer that is not nil, and starts each as the collector would.
func (r *rig) start(t *testing.T, traces consumer.Traces, metrics consumer.Metrics, logs consumer.Logs) error {
	t.Helper()
	factory, settings := NewFactory(), receivertest.NewNopSettings(metadata.Type)
	settings.TelemetrySettings = r.telemetry.NewTelemetrySettings()
	core, observed := observer.New(zap.WarnLevel)
	settings.Logger, r.logs = zap.New(core), observed
	var components []component.Component
	add := func(c receiver.Traces, err error) {
		require.NoError(t, err)
		components = append(components, c)
		t.Cleanup(func() { assert.NoError(t, c.Shutdown(context.WithoutCancel(t.Context()))) })
	}
	if traces != nil {
		add(factory.CreateTraces(t.Context(), settings, r.cfg, traces))
	}
	if metrics != nil {
		add(factory.CreateMetrics(t.Context(), settings, r.cfg, metrics))
	}
	if logs != nil {
		add(factory.CreateLogs(t.Context(), settings, r.cfg, logs))
	}
	var errs []error
	for _, c := range components {
		errs = append(errs, c.Start(t.Context(), componenttest.NewNopHost()))
	}
	return errors.Join(errs...)
}

// counted lists the attributes under which one of the receiver's own counters has counted.
func (r *rig) counted(t require.TestingT, name string) []string {
	m, err := r.telemetry.GetMetric(name)
	require.NoError(t, err)
	var sets []string
	for _, point := range m.Data.(metricdata.Sum[int64]).DataPoints {
		sets = append(sets, point.Attributes.Encoded(attribute.DefaultEncoder()))
	}
	return sets
}

func vllmPage(t *testing.T) http.HandlerFunc {
	t.Helper()
	page := testbed.Page(t, "vllm")
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, page) }
}

func TestOneEngineOnLocalhost(t *testing.T) {
	engine := httptest.NewServer(vllmPage(t))
	t.Cleanup(engine.Close)
	instance := strings.Replace(engine.Listener.Addr().String(), "127.0.0.1", "localhost", 1)
	r, sink := newRig(t, TargetConfig{Endpoint: instance}), new(consumertest.TracesSink)
	require.NoError(t, r.start(t, sink, nil, nil))
	for name, send := range map[string]func() error{
		"HTTP": func() error {
			return testbed.Export(t.Context(), engine.Client(), r.httpURL, testbed.VLLMRequest(attr.ServiceName, "unknown_service"))
		},
		"gRPC": func() error {
			_, err := ptraceotlp.NewGRPCClient(r.grpc).Export(t.Context(), ptraceotlp.NewExportRequestFromTraces(testbed.VLLMRequest()))
			return err
		},
	} {
		testbed.Until(t, func(c *assert.CollectT) {
			sink.Reset()
			require.NoError(c, send())
			assert.Equal(c, map[string]any{
				attr.ServiceName: "vllm", attr.ServiceInstanceID: instance, attr.Instance: instance, attr.Model: "tiny-llama",
			}, sink.AllTraces()[0].ResourceSpans().At(0).Resource().Attributes().AsRaw(), name)
		})
	}
	assert.Contains(t, r.counted(t, "otelcol_inference_joins"), "engine=vllm,result=joined")
}

func TestTwoEnginesOnLocalhostGiveOneWarning(t *testing.T) {
	r := newRig(t, TargetConfig{Endpoint: testbed.FreeAddress(t), Engine: "vllm"}, TargetConfig{Endpoint: testbed.FreeAddress(t), Engine: "vllm"})
	require.NoError(t, r.start(t, consumertest.NewNop(), nil, nil))
	for range 2 {
		testbed.Until(t, func(c *assert.CollectT) {
			_, err := ptraceotlp.NewGRPCClient(r.grpc).Export(t.Context(), ptraceotlp.NewExportRequestFromTraces(testbed.VLLMRequest()))
			require.NoError(c, err)
			assert.Contains(c, r.counted(c, "otelcol_inference_joins"), "engine=vllm,result=ambiguous")
		})
	}
	assert.Equal(t, 1, r.logs.FilterMessageSnippet("several targets").Len())
}

func TestAllSignalsShareOneServer(t *testing.T) {
	r, metrics, logs := newRig(t), new(consumertest.MetricsSink), new(consumertest.LogsSink)
	require.NoError(t, r.start(t, consumertest.NewErr(errors.New("queue is full")), metrics, logs))

	records := plog.NewLogs()
	records.ResourceLogs().AppendEmpty().ScopeLogs().AppendEmpty().LogRecords().AppendEmpty()
	_, err := plogotlp.NewGRPCClient(r.grpc).Export(t.Context(), plogotlp.NewExportRequestFromLogs(records))
	require.NoError(t, err)
	points := pmetric.NewMetrics()
	points.ResourceMetrics().AppendEmpty().ScopeMetrics().AppendEmpty().Metrics().AppendEmpty().SetEmptyGauge().DataPoints().AppendEmpty()
	_, err = pmetricotlp.NewGRPCClient(r.grpc).Export(t.Context(), pmetricotlp.NewExportRequestFromMetrics(points))
	require.NoError(t, err)
	assert.Equal(t, []int{1, 1}, []int{logs.LogRecordCount(), metrics.DataPointCount()})

	_, err = ptraceotlp.NewGRPCClient(r.grpc).Export(t.Context(), ptraceotlp.NewExportRequestFromTraces(testbed.VLLMRequest()))
	assert.Equal(t, codes.Unavailable, status.Code(err), "the sender must be told to retry")
}

func TestScrapesOverTLSWithAKey(t *testing.T) {
	page := vllmPage(t)
	engine := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer key" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		page(w, r)
	}))
	t.Cleanup(engine.Close)
	r, sink := newRig(t, TargetConfig{Endpoint: engine.URL}, TargetConfig{Endpoint: testbed.FreeAddress(t)}), new(consumertest.MetricsSink)
	r.cfg.Scrape.TLS.InsecureSkipVerify = true
	r.cfg.Scrape.Headers.Set("Authorization", "Bearer key")
	require.NoError(t, r.start(t, nil, sink, nil))
	testbed.Until(t, func(c *assert.CollectT) {
		for _, name := range []string{"phasetree.tokens.input", "vllm:prompt_tokens_total"} {
			assert.True(c, slices.ContainsFunc(testbed.Samples(sink.AllMetrics()...), func(s testbed.Sample) bool {
				return s.Metric.Name() == name && s.Value == 87256
			}), name)
		}
		assert.Contains(c, r.counted(c, "otelcol_inference_failed_scrapes"), "reason=refused")
	})
	targets, err := r.telemetry.GetMetric("otelcol_inference_targets")
	require.NoError(t, err)
	assert.Equal(t, int64(2), targets.Data.(metricdata.Gauge[int64]).DataPoints[0].Value)
	_, err = r.telemetry.GetMetric("http.client.request.duration")
	assert.Error(t, err, "it would have series for every pod")
}

// The leak check shows that a failed start stops what it had started.
func TestFailedStart(t *testing.T) {
	t.Setenv("KUBECONFIG", testbed.WriteFile(t, "kubeconfig", ""))
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	r := newRig(t, TargetConfig{Endpoint: testbed.FreeAddress(t)})
	r.cfg.Kubernetes.GetOrInsertDefault()
	assert.ErrorContains(t, r.start(t, consumertest.NewNop(), consumertest.NewNop(), nil), "set KUBECONFIG")
}
