package directory

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/testing/spantest"
	"github.com/phasetree/phasetree/internal/testing/testbed"
	"github.com/phasetree/phasetree/internal/testing/workload"
)

func TestAFurtherNodeIsOfItsLeadersServer(t *testing.T) {
	worker := pod("llm", "chat-0-1", "10.0.0.2", "sglang")
	worker.Target.Pod.Leader, worker.Evidence = "chat-0", NewEvidence()
	x := indexOf(worker)
	defer x.Share()()
	whole := workload.Spec{Engine: "sglang", First: 1, Requests: 1, Tokens: 2}.Batches(100)[0]
	part := spantest.BatchOf(spantest.Named(testbed.Spans(whole), "prefill_forward"))

	resource, _ := stamp(x, part, "10.0.0.2")
	assert.Subset(t, resource, map[string]any{attr.Instance: "chat-0", attr.PodName: "chat-0-1"})
	assert.Empty(t, PagesOf(part))

	resource, _ = stamp(x, whole, "10.0.0.2")
	assert.Equal(t, "chat-0-1", resource[attr.Instance], "it takes requests after all")
	assert.Len(t, PagesOf(whole), 1)
}
