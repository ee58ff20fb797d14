package mapping

import (
	"cmp"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/engine/all"
	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

//go:generate go test -run TestDocsAreCurrent -update

const marker = "<!-- The rest of this page is generated from the engines' tables by make generate. -->\n"

func TestDocsAreCurrent(t *testing.T) {
	path := testbed.Path(t, "docs", "metrics.md")
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	prose, _, found := strings.Cut(string(text), marker)
	require.True(t, found)
	want := prose + marker + overview() + sources()
	if *testbed.Update {
		require.NoError(t, os.WriteFile(path, []byte(want), 0o600))
		return
	}
	assert.Equal(t, want, string(text), "run make generate")
}

func tableRow(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

func tableHead(cells ...string) string {
	return "\n" + tableRow(cells...) + strings.Repeat("|---", len(cells)) + "|\n"
}

func overview() string {
	out := "\n## Definitions\n" + tableHead("Metric", "Type", "Unit", "Meaning")
	for _, def := range slices.Concat(metric.Scraped, []*metric.Def{metric.Up, metric.PhaseDuration, metric.RequestsTraced, metric.RequestsObjective, metric.CauseDuration}) {
		out += tableRow("`"+def.Name+"`", def.Kind.String(), def.Unit, def.Description)
	}
	titles := []string{"Metric"}
	for _, e := range all.All {
		titles = append(titles, e.Title)
	}
	out += "\n## Metrics by engine\n\n`yes`: scraped. `if`: scraped under a condition that the engine's table below names. " +
		"`proxy`: from the `inference_proxy` receiver. Braces hold the value of `phasetree.phase`.\n" + tableHead(titles...)
	for _, row := range Rows() {
		cells := []string{"`" + row.String() + "`"}
		for _, e := range all.All {
			cells = append(cells, availability(row, e))
		}
		out += tableRow(cells...)
	}
	return out
}

func availability(row Row, e *engine.Engine) string {
	rules := row.Rules(e)
	switch {
	case slices.ContainsFunc(rules, func(r PrefixedRule) bool { return r.Needs != "" }):
		return "if"
	case len(rules) > 0:
		return "yes"
	case e.Replies != nil && slices.Contains(e.Replies.Lacks, row.Metric) &&
		(row.Phase == "" || slices.ContainsFunc(e.Setup.Phases, func(k phase.Kind) bool { return k.String() == row.Phase })):
		return "proxy"
	default:
		return ""
	}
}

func sources() string {
	out := "\n## Sources\n\nWhere a metric has several rows, the first that the page has is used. A page may spell these names with colons.\n"
	for _, e := range all.All {
		if e.Metrics == nil {
			continue
		}
		out += "\n### " + e.Title + "\n" + tableHead("Metric", "From", "Needs", "Note")
		for _, row := range Rows() {
			for _, rule := range row.Rules(e) {
				out += tableRow("`"+row.String()+"`", strings.NewReplacer("+ `-", "- `", "|", `\|`).Replace("`"+strings.Join(rule.Names(), "` + `")+"`"), strings.ReplaceAll(rule.Needs, "_", `\_`), rule.Note)
			}
		}
	}
	return out
}

func TestTablesAreWellFormed(t *testing.T) {
	for _, e := range all.All {
		require.NotNil(t, e.Setup, e.Name)
		assert.True(t, e.Replies != nil || len(e.Setup.Tracing) > 0, "%s needs the proxy or tracing flags", e.Name)
		for _, d := range cmp.Or(e.Metrics, new(engine.Metrics)).Dialects {
			for _, rule := range d.Rules {
				about := e.Name + " " + rule.Metric.Name
				assert.Contains(t, Rows(), rowOf(&rule), about)
				assert.False(t, e.Replies != nil && slices.Contains(e.Replies.Lacks, rule.Metric), "%s has a twin from the proxy", about)
				assert.False(t, rule.PerUnit != 0 && rule.Metric.Kind != metric.Histogram, "%s: only histograms are scaled", about)
				for _, source := range rule.From {
					assert.NotContains(t, source.Name, ":", about)
					assert.Equal(t, rule.Metric == metric.RequestsFinished, source.Outcome != "", about)
				}
			}
		}
	}
}
