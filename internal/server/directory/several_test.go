package directory

import (
	"math"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/instance"
	"github.com/phasetree/phasetree/internal/server/history"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

func rank(port, model string) *Server {
	s := pod("llm", "wide", "10.0.0.1", "vllm")
	s.Target.Name, s.Target.Pod.Engines, s.Model, s.Evidence = "wide:"+port, 2, model, NewEvidence()
	s.Evidence.Add(history.Reading{At: 1, Running: 7})
	return s
}

func TestSpansOfAPodWithSeveralEnginesGetNoEnginesPage(t *testing.T) {
	for name, servers := range map[string][]*Server{
		"both known": {rank("8200", "chat"), rank("8201", "chat")},
		"one known":  {rank("8200", "chat")},
	} {
		x, batch := indexOf(servers...), testbed.VLLMRequest()
		pages := x.Stamp(batch, netip.MustParseAddr("10.0.0.1"), func(_ *engine.Engine, r Result) { assert.Equal(t, Joined, r, name) })
		assert.Subset(t, batch.ResourceSpans().At(0).Resource().Attributes().AsRaw(), map[string]any{attr.Instance: "wide", attr.Model: "chat"}, name)
		pages[instance.ID{Namespace: "llm", Name: "wide"}].Read(func(readings history.Readings) {
			require.Len(t, readings, 1, name)
			assert.Greater(t, readings[0].Schedulers, 1, name)
			assert.True(t, math.IsNaN(readings[0].Running), name)
		})
		sending, known := x.Load(time.Now())
		assert.Equal(t, [2]int{len(servers), len(servers)}, [2]int{sending, known}, name)
	}
}

func TestAnEngineOfSeveralIsFoundOnlyByWhatItsSpansSay(t *testing.T) {
	x := indexOf(rank("8200", "chat"), rank("8201", "code"))
	for _, c := range []struct{ key, value, instance string }{
		{attr.Instance, "wide:8201", "wide:8201"},
		{attr.Model, "code", "wide:8201"},
		{attr.Model, "an adapter", "wide"},
	} {
		resource, _ := stamp(x, testbed.VLLMRequest(c.key, c.value), "10.0.0.1")
		assert.Equal(t, c.instance, resource[attr.Instance], c)
	}
	resource, _ := stamp(x, testbed.VLLMRequest(), "10.0.0.1")
	assert.NotContains(t, resource, attr.Model)
}
