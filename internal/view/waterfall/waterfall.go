// Package waterfall draws a request and its phases as text.
package waterfall

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
	"github.com/phasetree/phasetree/internal/view/terminal"
)

// A row's label and bar share these cells. With the figures after them it fits in 80.
const (
	labelAndBar = 47
	usualLabel  = len("unexplained")
)

// Legend says what a phase means, where its name could mislead; else it is empty.
func Legend(kind phase.Kind) string {
	switch kind {
	case phase.QueueOrTransfer:
		return "queue_or_transfer: nothing shows whether it waited for a slot or the link"
	case phase.KVWait:
		return "kv_wait holds the prefill leg's phases: do not add it to them"
	default:
		return ""
	}
}

// SGR parameters. Meaning never rests on colour alone.
const (
	bold = "1"
	dim  = "2"
	red  = "31"
)

var colors = [phase.NumKinds]string{
	phase.Load: "34", phase.Queue: "33", phase.Prefill: "36", phase.KVTransfer: "35", phase.Decode: "32", phase.Inference: "32",
	phase.DecodeQueue: "33", phase.QueueOrTransfer: "93", phase.KVWait: "95",
}

// Style says how to draw.
type Style struct{ Color bool }

// Draw returns the lines of one request, ending in a blank one.
func (s Style) Draw(r *spanio.Request) string {
	var b strings.Builder
	b.WriteString(s.paint(bold, title(r)))
	if r.Error != "" {
		b.WriteString("  " + s.paint(red, Join(r.Error, r.Failure)))
	}
	fmt.Fprintf(&b, "\n%s\n", s.paint(dim, details(r)))

	labels := usualLabel
	for _, p := range r.Phases {
		labels = max(labels, len(p.Kind.String()))
	}
	width := labelAndBar - labels
	row := func(branch, label, bar, duration, rest string) {
		fmt.Fprintf(&b, "%s %-*s %s %9s %s\n", branch, labels, label, bar, duration, rest)
	}
	var notes []string
	for _, p := range r.Phases {
		notes = append(notes, Legend(p.Kind))
		if p.Unplaced {
			notes = append(notes, p.Kind.String()+": "+spanio.UnplacedNote)
		}
		mark, remark := "", ""
		if p.Timing == phase.Estimated {
			mark, remark = "~", "  estimated"
		}
		if p.Ending != phase.Completed {
			remark += "  " + s.paint(red, p.Ending.String())
		}
		if n := len(r.Retractions); n > 0 && p.Kind == phase.Decode {
			remark += fmt.Sprintf("  retracted ×%d", n)
			var off time.Duration
			for _, at := range r.Retractions {
				off += at.Duration()
			}
			if off > 0 {
				remark += " for " + Duration(off)
			}
		}
		row("├", p.Kind.String(), s.bar(r, p, width), mark+Duration(p.Duration()), share(r, p.Duration())+remark)
	}
	if len(r.Phases) == 0 {
		why := "the engine's spans give none"
		if r.Note != "" {
			why = terminal.Path(r.Note)
		}
		fmt.Fprintf(&b, "└ no phases: %s\n\n", why)
		return b.String()
	}
	row("└", "unexplained", strings.Repeat(" ", width), Duration(r.Unexplained()), share(r, r.Unexplained()))
	notes = append(notes, terminal.Path(r.Note))
	for i, note := range notes {
		if note != "" && !slices.Contains(notes[:i], note) {
			fmt.Fprintf(&b, "  %s\n", s.paint(dim, note))
		}
	}
	return b.String() + "\n"
}

func title(r *spanio.Request) string {
	return Join(strings.TrimSpace(r.Name), r.Engine, r.Model, r.Server.String(), string(r.Role), Duration(r.Duration()))
}

func details(r *spanio.Request) string {
	var tokens []string
	if r.InputTokens.Known {
		tokens = append(tokens, fmt.Sprint(r.InputTokens.Value, " in"))
	}
	if r.OutputTokens.Known {
		tokens = append(tokens, fmt.Sprint(r.OutputTokens.Value, " out"))
	}
	counts := strings.Join(tokens, ", ")
	if counts != "" {
		counts = "tokens " + counts
	}
	lines := "│ " + Join("trace "+r.Key.Trace.String(), counts)
	if r.ID != "" {
		lines += "\n│ " + Join("request "+r.ID)
	}
	return lines
}

// Join makes a line of those names that are set, safe to print.
func Join(parts ...string) string {
	var safe []string
	for _, part := range parts {
		if part != "" {
			safe = append(safe, terminal.Text(part))
		}
	}
	return strings.Join(safe, "  ")
}

func (s Style) bar(r *spanio.Request, p phase.Phase, width int) string {
	cell := func(d time.Duration) int { return min(max(int(fraction(r, d)*float64(width)+0.5), 0), width) }
	from := min(cell(phase.Between(r.Start, p.Start)), width-1)
	cells := cell(phase.Between(r.Start, p.End)) - from
	fill := "█"
	if p.Timing == phase.Estimated {
		fill = "░"
	}
	if cells < 1 {
		cells, fill = 1, "▏" // A whole cell would overstate it.
	}
	return strings.Repeat(" ", from) + s.paint(colors[p.Kind], strings.Repeat(fill, cells)) + strings.Repeat(" ", width-from-cells)
}

func fraction(r *spanio.Request, d time.Duration) float64 {
	return min(float64(d)/float64(max(r.Duration(), 1)), 1)
}

func share(r *spanio.Request, d time.Duration) string {
	return fmt.Sprintf("%3.0f%%", 100*fraction(r, d))
}

func (s Style) paint(sgr, text string) string {
	if !s.Color {
		return text
	}
	return "\x1b[" + sgr + "m" + text + "\x1b[0m"
}

// Duration writes a duration to about three digits.
func Duration(d time.Duration) string {
	switch ms := float64(d) / float64(time.Millisecond); {
	case ms >= 99_950:
		return fmt.Sprintf("%.0f s", d.Seconds())
	case ms >= 9_995:
		return fmt.Sprintf("%.1f s", d.Seconds())
	case ms >= 999.5:
		return fmt.Sprintf("%.2f s", d.Seconds())
	case ms >= 99.95:
		return fmt.Sprintf("%.0f ms", ms)
	case ms >= 9.995:
		return fmt.Sprintf("%.1f ms", ms)
	default:
		return fmt.Sprintf("%.2f ms", ms)
	}
}
