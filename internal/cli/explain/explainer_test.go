package explain

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/testing/testbed"
	"github.com/phasetree/phasetree/internal/testing/workload"
)

func TestLatePhasesFindTheirRequestAmongManyOthers(t *testing.T) {
	for name, specs := range map[string][]workload.Spec{
		"a few among many":      {{Engine: "tgi", Requests: 3}, {Engine: "vllm", First: 10, Requests: 25_000}},
		"many in each document": {{Engine: "triton", Requests: 32_000}},
	} {
		e := New(Options{})
		for _, spec := range specs {
			spec.Tokens = 2
			for _, td := range spec.Batches(map[string]int{"triton": 1 << 20}[spec.Engine] + 512) {
				e.Add(td)
			}
		}
		report := e.Report()
		require.Len(t, report.Groups, len(specs), name)
		for i, g := range report.Groups {
			assert.Equal(t, specs[i].Requests, g.Total.Count, name)
			assert.Equal(t, specs[i].Requests, g.Unexplained.Count, "%s: requests with phases", name)
		}
	}
}

func TestEndlessModelNamesShareOneGroup(t *testing.T) {
	td := workload.Spec{Engine: "vllm", Requests: maxGroups + 50, Tokens: 2}.Batches(1 << 20)[0]
	for i, s := range testbed.Spans(td) {
		s.Attributes().PutStr(attr.Model, strconv.Itoa(i))
	}
	e := New(Options{})
	e.Add(td)
	report := e.Report()
	assert.Len(t, report.Groups, maxGroups+1)
	assert.Equal(t, 50, report.Groups[0].Total.Count)
}
