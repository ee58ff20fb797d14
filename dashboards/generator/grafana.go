package main

import (
	"encoding/json"
	"fmt"

	"github.com/grafana/grafana-foundation-sdk/go/bargauge"
	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
	"github.com/grafana/grafana-foundation-sdk/go/timeseries"
)

var source = common.DataSourceRef{Type: cog.ToPtr("prometheus"), Uid: cog.ToPtr("${datasource}")}

// build lays the questions out, one row each.
func build() ([]byte, error) {
	board := dashboard.NewDashboardBuilder("LLM inference by phase") //nolint:staticcheck // Older Grafanas cannot read its successor.
	board.Uid("phasetree").
		Tags([]string{"phasetree", "llm"}).
		Time("now-1h", "now").
		Refresh("1m").
		Tooltip(dashboard.DashboardCursorSyncCrosshair).
		WithVariable(dashboard.NewDatasourceVariableBuilder("datasource").Label("Data source").Type("prometheus"))
	for _, v := range variables {
		query := fmt.Sprintf("label_values(%s, %s)", v.from, v.label)
		board.WithVariable(dashboard.NewQueryVariableBuilder(v.name).
			Datasource(source).
			Query(dashboard.StringOrMap{String: &query}).
			Refresh(dashboard.VariableRefreshOnTimeRangeChanged).
			Sort(dashboard.VariableSortAlphabeticalAsc).
			Multi(true).
			IncludeAll(true).
			AllValue(".*"). // Also matches series that lack the label.
			Current(dashboard.VariableOption{
				Text:  dashboard.StringOrArrayOfString{String: cog.ToPtr("All")},
				Value: dashboard.StringOrArrayOfString{String: cog.ToPtr("$__all")},
			}))
	}
	var id uint32
	for _, q := range questions {
		id++
		board.WithRow(dashboard.NewRowBuilder(q.title).Id(id))
		for _, p := range q.panels {
			id++
			if span := width(len(q.panels)); p.ranking {
				board.WithPanel(p.bars().Id(id).Span(span))
			} else {
				board.WithPanel(p.builder().Id(id).Span(span))
			}
		}
	}
	built, err := board.Build()
	if err != nil {
		return nil, err
	}
	text, err := json.MarshalIndent(built, "", "  ")
	return append(text, '\n'), err
}

// width shares Grafana's 24 columns among a row's panels, three a line at most.
func width(panels int) uint32 {
	switch panels {
	case 1:
		return 24
	case 2, 4:
		return 12
	}
	return 8
}

func (p panel) builder() *timeseries.PanelBuilder {
	b := timeseries.NewPanelBuilder().
		Title(p.title).
		Description(p.help).
		Datasource(source).
		Unit(p.unit).
		Min(0).
		Height(8).
		Legend(common.NewVizLegendOptionsBuilder().ShowLegend(true).DisplayMode(common.LegendDisplayModeList).Placement(common.LegendPlacementBottom)).
		Tooltip(common.NewVizTooltipOptionsBuilder().Mode(common.TooltipDisplayModeMulti).Sort(common.SortOrderDescending))
	for i, q := range p.queries {
		b.WithTarget(q.builder(i).Exemplar(p.exemplars).Range())
	}
	return b
}

func (p panel) bars() *bargauge.PanelBuilder {
	return bargauge.NewPanelBuilder().
		Title(p.title).
		Description(p.help).
		Datasource(source).
		Unit(p.unit).
		Min(0).
		Height(8).
		Orientation(common.VizOrientationHorizontal).
		DisplayMode(common.BarGaugeDisplayModeBasic).
		ReduceOptions(common.NewReduceDataOptionsBuilder().Calcs([]string{"lastNotNull"})).
		WithTarget(p.queries[0].builder(0).Instant())
}

func (q query) builder(n int) *prometheus.DataqueryBuilder {
	return prometheus.NewDataqueryBuilder().RefId(string(rune('A' + n))).Datasource(source).Expr(q.expr).LegendFormat(q.legend)
}
