package assemble_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/spanio"
	"github.com/phasetree/phasetree/internal/testing/spantest"
	"github.com/phasetree/phasetree/internal/testing/testbed"
	"github.com/phasetree/phasetree/internal/trace/assemble"
)

func TestTheLaterLegsPhasesLinkToTheOther(t *testing.T) {
	for capture, shared := range map[string]string{"vllm/0.36/pd.otlp.jsonl": attr.RequestID, "sglang/pd-untraced-router.otlp.jsonl": "bootstrap_room"} {
		out := spantest.New(t, assemble.Settings{}).Send(testbed.Batches(t, capture)...).Finish()
		spans, linked := map[spanio.Key]testbed.Span{}, map[string]bool{}
		longer := map[string]bool{} // Two legs of one token each may as well be a retry.
		for _, span := range out {
			spans[spanio.KeyOf(span.Span)] = span
		}
		for _, span := range out {
			if !spantest.IsPhase(span) {
				continue
			}
			own := spans[spanio.ParentKey(span.Span)]
			linked[own.Attr(shared)] = linked[own.Attr(shared)] || span.Links().Len() > 0
			longer[own.Attr(shared)] = longer[own.Attr(shared)] || own.Attr(attr.OutputTokens) != "1"
			for _, link := range span.Links().All() {
				partner, ok := spans[spanio.Key{Trace: link.TraceID(), Span: link.SpanID()}]
				require.True(t, ok, capture)
				assert.NotEqual(t, own.SpanID(), partner.SpanID())
				assert.Equal(t, own.Attr(shared), partner.Attr(shared))
			}
		}
		require.NotEmpty(t, linked, capture)
		for pair, ok := range linked {
			assert.True(t, ok || !longer[pair], "%s: %s", capture, pair)
		}
	}
}
