package main

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/processor/processortest"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/series"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

func TestTenantRecipes(t *testing.T) {
	page, err := os.ReadFile(testbed.Path(t, "docs", "tenants.md"))
	require.NoError(t, err)
	factories, err := components()
	require.NoError(t, err)
	for heading, name := range map[string]func(testbed.Span){
		"In the trace state":             func(s testbed.Span) { s.TraceState().FromRaw("ot=th:8,tenant=acme") },
		"In the request id":              func(s testbed.Span) { s.Attributes().PutStr(attr.EngineRequestID, "cmpl-acme.4711-0") },
		"On the resource":                func(s testbed.Span) { s.Resource.Resource().Attributes().PutStr(attr.Namespace, "acme") },
		"In a header, through the proxy": func(s testbed.Span) { s.Attributes().PutStr(attr.HTTPHeader+"x-tenant", "acme") },
	} {
		named, unnamed := testbed.VLLMRequest(), testbed.VLLMRequest()
		name(testbed.Spans(named)[0])
		t.Run(heading, func(t *testing.T) {
			_, section, found := strings.Cut(string(page), "## "+heading+"\n")
			require.True(t, found)
			sink := new(consumertest.TracesSink)
			for id, cfg := range check(t, testbed.WriteFile(t, "recipe.yaml", yamlBlock.FindStringSubmatch(section)[1]), false).Processors {
				recipe, err := factories.Processors[id.Type()].CreateTraces(t.Context(), processortest.NewNopSettings(id.Type()), cfg, sink)
				require.NoError(t, err)
				require.NoError(t, recipe.ConsumeTraces(t.Context(), named))
				require.NoError(t, recipe.ConsumeTraces(t.Context(), unnamed))
			}
			spans := testbed.Spans(sink.AllTraces()...)
			require.Len(t, spans, 2)
			tenant := func(s testbed.Span) string {
				return strings.ToValidUTF8(string(series.DimensionsOf([]string{"tenant"}, s.Attributes(), s.Resource.Resource().Attributes())), "")
			}
			assert.Equal(t, []string{"acme", ""}, []string{tenant(spans[0]), tenant(spans[1])})
		})
	}
}
