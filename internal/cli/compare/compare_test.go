package compare

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/phasetree/phasetree/internal/cli/explain"
	"github.com/phasetree/phasetree/internal/cli/recording"
)

func recorded(t *testing.T, by string, names ...string) Side {
	t.Helper()
	explainer := explain.New(explain.Options{By: by})
	reader := recording.Reader{
		Take:  func(doc recording.Document) error { explainer.Add(doc.Traces); return nil },
		Fault: func(fault recording.Fault) { t.Error(fault) },
	}
	for _, name := range names {
		file, err := os.Open(filepath.Join("testdata", name+".jsonl.gz"))
		require.NoError(t, err)
		require.NoError(t, reader.Read(t.Context(), name, file))
		require.NoError(t, file.Close())
	}
	return Side{Name: names[0], Samples: Samples(explainer.Table())}
}

func rowOf(t *testing.T, report *Report, measure string) Row {
	t.Helper()
	rows := report.Groups[0].Measures
	i := slices.IndexFunc(rows, func(r Row) bool { return r.Measure == measure })
	require.GreaterOrEqual(t, i, 0)
	return rows[i]
}

func TestRealSlowdownIsFoundWithinFivePoints(t *testing.T) {
	for _, name := range []string{"slower", "slower-and-longer"} {
		before, after := recorded(t, "", "first"), recorded(t, "", name)
		report := Compare(before, after)
		for _, measure := range []string{"prefill", "decode", "tpot"} {
			row := rowOf(t, report, measure)
			require.Equal(t, Slower, row.Verdict, report.Text())
			assert.InDelta(t, 0.3, row.Change.Value, 0.05, report.Text())
			assert.True(t, row.Change.Low < 0.3 && 0.3 < row.Change.High, report.Text())
		}
		require.ErrorContains(t, report.Gate(0.1), "slower by more than 10%: prefill +")
		require.NoError(t, report.Gate(0.9))

		undone := Compare(after, before)
		assert.Equal(t, Faster, rowOf(t, undone, "tpot").Verdict)
		require.NoError(t, undone.Gate(0))
	}
}

func TestNothingIsFoundBetweenRealRunsOfOneServer(t *testing.T) {
	var sides []Side
	for _, name := range []string{"first", "second", "longer", "longer-prompts"} {
		sides = append(sides, recorded(t, "", name))
	}
	for i, before := range sides {
		for _, after := range sides[i:] {
			report := Compare(before, after)
			require.Len(t, report.Groups[0].Measures, 6)
			for _, row := range report.Groups[0].Measures {
				assert.Equal(t, NoChange, row.Verdict, report.Text())
			}
			require.NoError(t, report.Gate(0))
		}
	}
	seen := rowOf(t, Compare(sides[0], sides[2]), "decode").Seen
	assert.Greater(t, seen.After, 1.5*seen.Before, "the plain means do differ")
}

func TestSplits(t *testing.T) {
	const key = "service.version"
	all := recorded(t, key, "slower", "first").Samples
	sizes := func(before, after Side, err error) []int {
		require.NoError(t, err)
		return []int{len(before.Samples), len(after.Samples)}
	}
	split := func(text string) Split {
		s, err := ParseSplit(text)
		require.NoError(t, err)
		return s
	}
	assert.Equal(t, []int{212, 185}, sizes(split(key).Sides(all)))
	assert.Equal(t, []int{185, 212}, sizes(split(key+"=2,1").Sides(all)))
	assert.Equal(t, []int{212, 185}, sizes(SplitAt(all, time.Unix(int64(all[211].end)+1, 0))))

	_, _, err := split(key + "=1,3").Sides(all)
	require.ErrorContains(t, err, "the input has 1, 2")
	_, _, err = split("tenant").Sides(recorded(t, "tenant", "first").Samples)
	require.ErrorContains(t, err, `has the attribute "tenant"`)
	_, _, err = SplitAt(all, time.Unix(1, 0))
	assert.ErrorContains(t, err, "leaves a side empty")
}

func TestLoad(t *testing.T) {
	assert.Equal(t, []load{
		{beside: 0.25, prefilled: 20},
		{ahead: 1, backlog: 100, beside: 1},
		{},
	}, loadsOf([]run{
		{start: 0, first: 2, end: 10, prompt: 100, answer: 11},
		{start: 1, first: 4, end: 6, prompt: 200, answer: 3},
		{server: 1, start: 1, first: 3, end: 9, prompt: 900, answer: 9},
	}))
}
