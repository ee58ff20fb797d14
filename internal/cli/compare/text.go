package compare

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/phasetree/phasetree/internal/view/terminal"
	"github.com/phasetree/phasetree/internal/view/waterfall"
)

// Text is the report for a person.
func (r *Report) Text() string {
	var b strings.Builder
	fmt.Fprintf(&b, "before  %s\nafter   %s\n", terminal.Path(r.Before), terminal.Path(r.After))
	for _, g := range r.Groups {
		fmt.Fprintf(&b, "\n%s\n  before  %s\n  after   %s\n\n", g.title(), g.Before, g.After)
		const line = "  %-*s %9s %9s %9s  %-22s %-15s %9s\n"
		width := len("prefill")
		for _, row := range g.Measures {
			width = max(width, len(row.Measure))
		}
		fmt.Fprintf(&b, line, width, "mean", "before", "after", "change", fmt.Sprintf("%.0f%% interval", 100*r.Confidence), "verdict", "as seen")
		for _, row := range g.Measures {
			before, after := "", ""
			if row.Like != nil {
				before, after = duration(row.Like.Before), duration(row.Like.After)
			}
			fmt.Fprintf(&b, line, width, row.Measure, before, after, row.changeText(), row.intervalText(), row.Verdict, row.seenText())
		}
		for _, note := range g.notes() {
			fmt.Fprintf(&b, "  %s\n", note)
		}
	}
	if r.GroupsLeftOut > 0 {
		fmt.Fprintf(&b, "\nModels with fewer requests, left out: %d\n", r.GroupsLeftOut)
	}
	b.WriteString("\nFigures are at like prompt and answer lengths and like load; \"as seen\" is of all requests.\n")
	return b.String()
}

func (g *Group) title() string {
	before, after := g.Before.name(), g.After.name()
	if before != "" && after != "" && before != after {
		return before + " -> " + after
	}
	return max(before, after)
}

func (t Traffic) name() string {
	return strings.Join(strings.Fields(t.Engine+" "+terminal.Text(t.Model)+" "+t.Role), " ")
}

func (t Traffic) String() string {
	if t.Requests == 0 {
		return "no requests"
	}
	text := fmt.Sprintf("%d requests in %s", t.Requests, duration(t.Seconds))
	if t.InputTokens+t.OutputTokens > 0 {
		text += fmt.Sprintf(", of %.0f tokens in and %.0f out on average", t.InputTokens, t.OutputTokens)
	}
	if t.Failed > 0 {
		text += fmt.Sprintf("; %d failed and are left out", t.Failed)
	}
	return text
}

func (g *Group) notes() (notes []string) {
	var texts []string
	measures := map[string][]string{}
	for _, row := range g.Measures {
		text := "cannot tell, since " + row.Reason
		if row.Verdict != CannotTell {
			if text = "at like lengths only, since the sides have no load in common"; row.LikeLoad {
				continue
			}
		}
		if !slices.Contains(texts, text) {
			texts = append(texts, text)
		}
		measures[text] = append(measures[text], row.Measure)
	}
	for _, text := range texts {
		notes = append(notes, strings.Join(measures[text], ", ")+": "+text+".")
	}
	if g.failsMore() {
		notes = append(notes, "More requests failed after, so the rest may look better than the server was.")
	}
	if g.Before.InputTokens+g.Before.OutputTokens+g.After.InputTokens+g.After.OutputTokens == 0 {
		notes = append(notes, "These requests state no token counts, so a change in their lengths would show as one in the server.")
	}
	return notes
}

func (r Row) changeText() string {
	switch {
	case r.Change != nil:
		return percent(r.Change.Value)
	case r.Difference != nil:
		return signed(r.Difference.Value)
	default:
		return ""
	}
}

func (r Row) intervalText() string {
	switch {
	case r.Change != nil:
		return percent(r.Change.Low) + " to " + percent(r.Change.High)
	case r.Difference != nil:
		return signed(r.Difference.Low) + " to " + signed(r.Difference.High)
	default:
		return ""
	}
}

func (r Row) seenText() string {
	switch {
	case r.Seen.Before == 0 || r.Seen.After == 0:
		return ""
	case r.Change == nil && (r.Difference != nil || r.Seen.Before < minSeconds):
		return signed(r.Seen.After - r.Seen.Before)
	default:
		return percent(r.Seen.After/r.Seen.Before - 1)
	}
}

// percent adds 0 to turn a rounded -0 into 0.
func percent(share float64) string { return fmt.Sprintf("%+.0f%%", math.Round(100*share)+0) }

func signed(seconds float64) string {
	if seconds < 0 {
		return "-" + duration(-seconds)
	}
	return "+" + duration(seconds)
}

func duration(seconds float64) string {
	return waterfall.Duration(time.Duration(seconds * float64(time.Second)))
}
