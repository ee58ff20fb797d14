package explain

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/view/waterfall"
)

// Summary is the table of percentiles.
func (r *Report) Summary() string {
	labels := 12
	for _, g := range r.Groups {
		for _, p := range g.Phases {
			labels = max(labels, len(p.Phase))
		}
	}
	var b strings.Builder
	row := func(label string, f Figures, remark string) {
		show := func(seconds float64) string { return waterfall.Duration(time.Duration(seconds * float64(time.Second))) }
		fmt.Fprintf(&b, "  %-*s %9d %9s %9s %9s%s\n", labels, label, f.Count, show(f.P50), show(f.P95), show(f.P99), remark)
	}
	for _, g := range r.Groups {
		fmt.Fprintf(&b, "%s\n  %-*s %9s %9s %9s %9s\n", waterfall.Join(g.Engine, g.Model, g.Role), labels, "phase", "requests", "p50", "p95", "p99")
		for _, p := range g.Phases {
			remark := ""
			if p.Estimated == p.Count {
				remark = "  estimated"
			} else if p.Estimated > 0 {
				remark = fmt.Sprintf("  %d estimated", p.Estimated)
			}
			row(p.Phase, p.Figures, remark)
		}
		if g.Unexplained.Count > 0 {
			row("unexplained", g.Unexplained, "")
		}
		row("total", g.Total, "")
		for _, p := range g.Phases {
			kind, _ := phase.ParseKind(p.Phase)
			if legend := waterfall.Legend(kind); legend != "" {
				fmt.Fprintf(&b, "  %s\n", legend)
			}
		}
		b.WriteByte('\n')
	}
	for _, reason := range slices.Sorted(maps.Keys(r.Skips)) {
		fmt.Fprintf(&b, "Phases left out for %s: %d\n\n", reason, r.Skips[reason])
	}
	return b.String()
}

// Waterfalls draws the slowest requests.
func (r *Report) Waterfalls(style waterfall.Style) string {
	var b strings.Builder
	for _, request := range r.Slowest {
		b.WriteString(style.Draw(request.source))
	}
	return b.String()
}
