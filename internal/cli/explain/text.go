package explain

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/phasetree/phasetree/internal/view/waterfall"
)

// Summary is the table of percentiles.
func (r *Report) Summary() string {
	var b strings.Builder
	for _, g := range r.Groups {
		fmt.Fprintf(&b, "%s\n  %-12s %9s %9s %9s %9s\n", waterfall.Join(g.Engine, g.Model, g.Role), "phase", "requests", "p50", "p95", "p99")
		for _, p := range g.Phases {
			remark := ""
			if p.Estimated == p.Count {
				remark = "  estimated"
			} else if p.Estimated > 0 {
				remark = fmt.Sprintf("  %d estimated", p.Estimated)
			}
			p.row(&b, p.Phase, remark)
		}
		if g.Unexplained.Count > 0 {
			g.Unexplained.row(&b, "unexplained", "")
		}
		g.Total.row(&b, "total", "")
		b.WriteByte('\n')
	}
	for _, reason := range slices.Sorted(maps.Keys(r.Skips)) {
		fmt.Fprintf(&b, "Phases left out for %s: %d\n\n", reason, r.Skips[reason])
	}
	return b.String()
}

func (f Figures) row(b *strings.Builder, label, remark string) {
	show := func(seconds float64) string { return waterfall.Duration(time.Duration(seconds * float64(time.Second))) }
	fmt.Fprintf(b, "  %-12s %9d %9s %9s %9s%s\n", label, f.Count, show(f.P50), show(f.P95), show(f.P99), remark)
}

// Waterfalls draws the slowest requests.
func (r *Report) Waterfalls(style waterfall.Style) string {
	var b strings.Builder
	for _, request := range r.Slowest {
		b.WriteString(style.Draw(request.source))
	}
	return b.String()
}
