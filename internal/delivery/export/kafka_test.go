package export_test

import (
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.opentelemetry.io/collector/client"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.uber.org/zap"

	"github.com/phasetree/phasetree/exporter/kafkaexporter"
	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

const topic = "spans"

// startKafka starts a broker that fails each produce request for which refuse gives an error, and an exporter as the chart sets it.
func startKafka(t *testing.T, dir string, refuse func(size int) *kerr.Error, more ...settings) (*kfake.Cluster, *rig) {
	t.Helper()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, topic))
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	cluster.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		asked := request.(*kmsg.ProduceRequest).Topics[0]
		refusal := refuse(len(asked.Partitions[0].Records))
		if refusal == nil {
			return nil, nil, false
		}
		response := request.ResponseKind().(*kmsg.ProduceResponse)
		response.Topics = []kmsg.ProduceResponseTopic{{Topic: asked.Topic, TopicID: asked.TopicID, Partitions: []kmsg.ProduceResponseTopicPartition{{ErrorCode: refusal.Code}}}}
		return response, nil, true
	})
	return cluster, start(t, kafkaexporter.NewFactory(), dir, append([]settings{{
		"brokers": cluster.ListenAddrs(), "traces::topic": topic, "partition_traces_by_id": true,
		"producer": settings{"required_acks": -1, "compression": "zstd", "max_message_bytes": 50_000_000},
	}}, more...)...)
}

func never(int) *kerr.Error { return nil }

func TestKafkaDenialIsWaitedOut(t *testing.T) {
	t.Parallel()
	var requests atomic.Int64
	_, r := startKafka(t, t.TempDir(), func(int) *kerr.Error {
		if requests.Add(1) < 8 {
			return kerr.TopicAuthorizationFailed
		}
		return nil
	})
	r.send(t, spans(0, 100))
	r.settled(t, 100, 0)
	assert.Contains(t, strings.Join(logged(r), ""), "TOPIC_AUTHORIZATION_FAILED")
	assert.Zero(t, r.logs.FilterLevelExact(zap.ErrorLevel).Len())
}

func TestKafkaTakesALargeSpanIfItCompresses(t *testing.T) {
	t.Parallel()
	_, r := startKafka(t, t.TempDir(), func(size int) *kerr.Error {
		if size > 1<<20 {
			return kerr.MessageTooLarge
		}
		return nil
	})
	td, noise := spans(0, 100), make([]byte, 1_200_000)
	_, err := rand.NewChaCha8([32]byte{}).Read(noise)
	require.NoError(t, err)
	spanAt(td, 10).SetName(strings.Repeat("x", 3_000_000))
	spanAt(td, 50).Attributes().PutEmptyBytes("noise").FromRaw(noise)
	r.send(t, td)
	r.settled(t, 99, 1)
	assert.Equal(t, 1, r.metric("send_failed_spans", "too_large"))
}

func TestKafkaKeysComeFromStoredMetadata(t *testing.T) {
	t.Parallel()
	cluster, r := startKafka(t, t.TempDir(), never, settings{"partition_traces_by_id": false,
		"traces::message_key_from_metadata_key": "x-server", "sending_queue::batch::partition::metadata_keys": []string{"x-server"}})
	for n := range 6 {
		ctx := client.NewContext(t.Context(), client.Info{Metadata: client.NewMetadata(map[string][]string{"X-Server": {[]string{"a&b", "c"}[min(n%3, 1)]}})})
		require.NoError(t, r.ConsumeTraces(ctx, spans(n, n+1)))
	}
	r.settled(t, 6, 0)
	reader, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.ConsumeTopics(topic))
	require.NoError(t, err)
	defer reader.Close()
	assert.Equal(t, map[string]int{"a&b": 2, "c": 4}, spansByKey(t, reader, 6))
}

func spansByKey(t *testing.T, reader *kgo.Client, spans int) map[string]int {
	t.Helper()
	got := map[string]int{}
	for total := 0; total < spans; {
		for _, record := range reader.PollFetches(t.Context()).Records() {
			td, err := new(ptrace.ProtoUnmarshaler).UnmarshalTraces(record.Value)
			require.NoError(t, err)
			got[string(record.Key)] += td.SpanCount()
			total += td.SpanCount()
		}
	}
	return got
}

// The producer does not give up a request that it has sent, whatever its context says.
func TestKafkaThatHangsHoldsUpNoStopAndCanBeTurnedOff(t *testing.T) {
	t.Parallel()
	var hanging atomic.Bool
	dir, release := t.TempDir(), make(chan struct{})
	defer close(release)
	_, r := startKafka(t, dir, func(int) *kerr.Error {
		hanging.Store(true)
		<-release
		return nil
	})
	r.send(t, spans(0, 100))
	testbed.Until(t, func(c *assert.CollectT) { assert.True(c, hanging.Load()) })
	r.stop()
	overGRPC(t, new(store).judge, dir).settled(t, 100, 0)
}

func TestKafkaKeysRecordsByServerAndOutlivesItsTopic(t *testing.T) {
	t.Parallel()
	cluster, r := startKafka(t, t.TempDir(), never, settings{"partition_traces_by_id": false, "metadata::refresh_interval": "5s"})
	for round := 1; round <= 2; round++ {
		td := ptrace.NewTraces()
		for _, server := range []string{"a", "b", "a"} {
			testbed.VLLMRequest(attr.Instance, server).ResourceSpans().MoveAndAppendTo(td.ResourceSpans())
		}
		r.send(t, td)
		r.settled(t, 3*round, 0)
		reader, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.ConsumeTopics(topic))
		require.NoError(t, err)
		t.Cleanup(reader.Close)
		assert.Equal(t, map[string]int{"server/a": 2, "server/b": 1}, spansByKey(t, reader, 3))

		_, err = kadm.NewClient(reader).DeleteTopic(t.Context(), topic)
		require.NoError(t, err)
		_, err = kadm.NewClient(reader).CreateTopic(t.Context(), 1, 1, nil, topic)
		require.NoError(t, err)
	}
}

func TestKafkaMarksABacklog(t *testing.T) {
	t.Parallel()
	cluster, r := startKafka(t, t.TempDir(), never, settings{"partition_traces_by_id": false, "sending_queue::num_consumers": 1})
	reader, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.ConsumeTopics(topic))
	require.NoError(t, err)
	defer reader.Close()
	for i, name := range []string{"short", strings.Repeat("x", 500_000)} {
		td := spans(i, i+1)
		spanAt(td, 0).SetName(name)
		r.send(t, td)
		r.settled(t, i+1, 0)
		assert.Len(t, reader.PollFetches(t.Context()).Records()[0].Headers, i)
	}
}
