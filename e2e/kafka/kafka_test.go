//go:build e2e

// Package kafka tests the chart's Kafka path against franz-go's in-process broker.
package kafka

import (
	"fmt"
	"net/http"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/e2e/internal/kube"
	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

// The chart's defaults.
const topic, group = "phasetree-spans", "phasetree"

// TestTwoConsumers deals the spans out to two replicas in turn, as a mesh
// might. The result must be that of one collector that got them all.
func TestTwoConsumers(t *testing.T) {
	captures := testbed.Batches(t, "triton/llm.otlp.jsonl", "tgi/requests.otlp.jsonl")
	// vLLM's transfer estimate must not suffer from Kafka where affinity holds.
	pairs := testbed.Batches(t, "vllm/pd-busy.otlp.jsonl")
	for _, span := range testbed.Spans(pairs...) {
		resource := span.Resource.Resource().Attributes()
		resource.PutStr(attr.Role, map[any]string{"a": "prefill", "b": "decode"}[resource.AsRaw()[attr.ServiceInstanceID]])
	}
	want := throughOneCollector(t, slices.Concat(captures, pairs))

	c, secrets, backend := kube.Start(t), kube.NewCredentials(t), testbed.StartBackend(t)
	broker, client := startBroker(t, secrets)
	// A record that cannot be read must block nothing.
	for partition := range int32(4) {
		require.NoError(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Partition: partition, Value: []byte("no OTLP")}).FirstErr())
	}
	c.AddNamespace(t, "llm", nil)
	r, _ := c.Install(t, "llm", "phasetree", kube.Example(t, "kafka"),
		kube.Values(t, "{replicas: 2, traces: {endpoint: 'http://%s'}, kafka: {brokers: [%q]}}", backend.GRPC, broker))
	pods := c.Run(t, r, secrets)
	awaitBothAssigned(t, client)

	for i, span := range testbed.Spans(captures...) {
		require.NoError(t, testbed.Export(t.Context(), http.DefaultClient, "http://"+pods[i%2].Address("otlp-http"), alone(span)))
	}
	require.NoError(t, testbed.Export(t.Context(), http.DefaultClient, "http://"+pods[0].Address("otlp-http"), pairs...))
	testbed.Until(t, func(c *assert.CollectT) { assert.Equal(c, want, outline(backend)) })
	for _, pod := range pods {
		telemetry, err := testbed.Get(t.Context(), "http://"+pod.Address("telemetry")+"/metrics")
		require.NoError(t, err)
		assert.Regexp(t, `otelcol_processor_phasetree_phases\{engine="(tgi|triton)".*\} [1-9]`, string(telemetry), "%s made no phases", pod.Name)
	}
	assertNoUserText(t, client)
	testbed.Until(t, func(c *assert.CollectT) {
		lags, err := kadm.NewClient(client).Lag(t.Context(), group)
		require.NoError(c, err)
		assert.Zero(c, lags[group].Lag.Total(), "a restart would read records again")
	})
}

// startBroker demands what the chart's example gives: TLS and SCRAM.
func startBroker(t *testing.T, secrets kube.Credentials) (string, *kgo.Client) {
	t.Helper()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(4, topic), kfake.TLS(secrets.TLS),
		kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-512", kube.Username, kube.Password))
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.DialTLSConfig(secrets.TLS),
		kgo.SASL(scram.Auth{User: kube.Username, Pass: kube.Password}.AsSha512Mechanism()), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return cluster.ListenAddrs()[0], client
}

func assertNoUserText(t *testing.T, client *kgo.Client) {
	t.Helper()
	const key = "\x0a\x0ageneration" // TGI's attribute, as protobuf spells a key
	capture, err := new(ptrace.ProtoMarshaler).MarshalTraces(testbed.Batches(t, "tgi/requests.otlp.jsonl")[0])
	require.NoError(t, err)
	require.Contains(t, string(capture), key)

	ends, err := kadm.NewClient(client).ListEndOffsets(t.Context(), topic)
	require.NoError(t, err)
	var records int64
	ends.Each(func(end kadm.ListedOffset) { records += end.Offset })
	client.AddConsumeTopics(topic)
	for records > 0 {
		fetches := client.PollFetches(t.Context())
		require.NoError(t, fetches.Err())
		for _, record := range fetches.Records() {
			require.NotContains(t, string(record.Value), key)
			records--
		}
	}
}

func awaitBothAssigned(t *testing.T, client *kgo.Client) {
	t.Helper()
	testbed.Until(t, func(c *assert.CollectT) {
		groups, err := kadm.NewClient(client).DescribeGroups(t.Context(), group)
		require.NoError(c, err)
		require.Len(c, groups[group].Members, 2)
		for _, member := range groups[group].Members {
			assigned, ok := member.Assigned.AsConsumer()
			require.True(c, ok)
			require.Len(c, assigned.Topics, 1)
			assert.Len(c, assigned.Topics[0].Partitions, 2)
		}
	})
}

func throughOneCollector(t *testing.T, captures []ptrace.Traces) []string {
	t.Helper()
	backend, address := testbed.StartBackend(t), testbed.FreeAddress(t)
	collector := testbed.StartCollector(t, nil, "--config", testbed.WriteFile(t, "config.yaml", fmt.Sprintf(`
receivers:
  inference: {otlp: {protocols: {http: {endpoint: %q}}}}
processors:
  phasetree: {}
exporters:
  otlp_grpc: {endpoint: %q, tls: {insecure: true}}
service:
  telemetry: {metrics: {level: none}}
  pipelines: {traces: {receivers: [inference], processors: [phasetree], exporters: [otlp_grpc]}}
`, address, backend.GRPC)))
	require.NoError(t, testbed.Export(t.Context(), http.DefaultClient, "http://"+address, captures...))
	require.Zero(t, collector.Stop(syscall.SIGTERM))

	decodes := map[string]int{}
	for _, span := range testbed.Spans(backend.Traces.AllTraces()...) {
		if span.Attr(attr.Phase) == "decode" {
			decodes[span.Attr(attr.Engine)]++
		}
	}
	// Only a request's child spans can show where its decode began.
	require.Positive(t, decodes["triton"])
	require.Positive(t, decodes["tgi"])
	return outline(backend)
}

// outline lists every span that has arrived, in an order that does not depend on when.
func outline(backend *testbed.Backend) []string {
	var lines []string
	for _, s := range testbed.Spans(backend.Traces.AllTraces()...) {
		lines = append(lines, fmt.Sprintln(s.TraceID(), s.ParentSpanID(), s.SpanID(), s.Name(), s.StartTimestamp(), s.EndTimestamp(), s.Attr(attr.Timing)))
	}
	slices.Sort(lines)
	return lines
}

func alone(span testbed.Span) ptrace.Traces {
	batch := ptrace.NewTraces()
	resource := batch.ResourceSpans().AppendEmpty()
	span.Resource.Resource().CopyTo(resource.Resource())
	scope := resource.ScopeSpans().AppendEmpty()
	span.Scope.Scope().CopyTo(scope.Scope())
	span.CopyTo(scope.Spans().AppendEmpty())
	return batch
}
