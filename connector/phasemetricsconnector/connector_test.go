package phasemetricsconnector

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/connector/connectortest"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/connector/phasemetricsconnector/internal/metadata"
	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/testing/testbed"
	"github.com/phasetree/phasetree/internal/testing/workload"
)

func TestConfig(t *testing.T) {
	_, err := testbed.LoadConfig(t, NewFactory(), "phase_metrics")
	require.NoError(t, err)
	_, err = testbed.LoadConfig(t, NewFactory(), "phase_metrics/bad")
	for _, key := range []string{"'interval' is 1ms", "'max_series' is 0", "'expiry' is 0s", "'objectives::ttft' is 500ns", `has ""`, `has "phasetree_role"`, `has "a_b"`} {
		assert.ErrorContains(t, err, key)
	}
}

func TestExportsEachIntervalAndAtShutdownUnderTheReplicasName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		set, sink := connectortest.NewNopSettings(metadata.Type), new(consumertest.MetricsSink)
		set.Resource.Attributes().PutStr(attr.ServiceInstanceID, "gateway-2")
		c, err := NewFactory().CreateTracesToMetrics(t.Context(), set, createDefaultConfig(), sink)
		require.NoError(t, err)
		require.NoError(t, c.Start(t.Context(), componenttest.NewNopHost()))
		request := func(number int) ptrace.Traces {
			td := workload.Spec{Engine: "vllm", First: number, Requests: 1, Tokens: 2}.Batches(1)[0]
			testbed.Spans(td)[0].Attributes().PutStr(attr.Engine, "vllm")
			return td
		}

		time.Sleep(20 * time.Second) // Nothing to export yet.
		require.NoError(t, c.ConsumeTraces(t.Context(), request(1)))
		time.Sleep(15 * time.Second)
		require.NoError(t, c.ConsumeTraces(t.Context(), request(2)))
		require.NoError(t, c.Shutdown(t.Context()))
		require.NoError(t, c.Shutdown(t.Context()))

		require.Len(t, sink.AllMetrics(), 2)
		for i, md := range sink.AllMetrics() {
			resource := md.ResourceMetrics().At(0)
			assert.Equal(t, map[string]any{attr.ServiceName: "phasetree", attr.ServiceInstanceID: "gateway-2"}, resource.Resource().Attributes().AsRaw())
			assert.EqualValues(t, i+1, resource.ScopeMetrics().At(0).Metrics().At(0).Sum().DataPoints().At(0).IntValue())
		}
	})
}
