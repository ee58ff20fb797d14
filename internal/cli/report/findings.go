package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/phasetree/phasetree/internal/cli/explain"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/view/terminal"
	"github.com/phasetree/phasetree/internal/view/waterfall"
)

// shownCulprits is how many of the worst the page lists.
const shownCulprits = 5

// finding is one item of the summary. Its figures are all the report's.
type finding struct {
	Lead, Text, Advice string
	// Request, if set, is what the finding links to.
	Request *request
}

type culprit struct {
	explain.Culprit
	Request *request
}

func (d *data) culprits(report *explain.Report) (worst []culprit) {
	for _, c := range report.Culprits {
		if r := d.at(c.Index); r != nil && len(worst) < shownCulprits {
			worst = append(worst, culprit{c, r})
		}
	}
	return worst
}

func findings(r *explain.Report, culprits []culprit, fault error) []finding {
	var all []finding
	if fault != nil {
		all = []finding{{Lead: "Some requests may be missing.", Text: sentence(fault.Error())}}
	}
	all = slices.Concat(all, attained(r), fromLines("", r.UnansweredText()), typical(r), losses(r), worstCulprit(culprits), parties(r))
	if len(r.Causes) == 0 && len(r.Missing) == 0 {
		all = append(all, finding{Text: "No cause of slowness was found."})
	}
	return append(all, fromLines("Cannot tell.", r.MissingText())...)
}

// fromLines takes sentences as the terminal has them. An indented one is advice on the one before.
func fromLines(lead, text string) (all []finding) {
	for line := range strings.Lines(text) {
		words := sentence(strings.TrimSpace(line))
		if last := len(all) - 1; last >= 0 && line[0] == ' ' {
			all[last].Advice = strings.TrimSpace(all[last].Advice + " " + words)
		} else {
			all = append(all, finding{Lead: lead, Text: words})
		}
	}
	return all
}

func attained(r *explain.Report) []finding {
	switch slo := r.SLO; {
	case slo == nil:
		return nil
	case slo.Met+slo.Missed == 0:
		return []finding{{Lead: "Cannot tell whether the objectives were met:", Text: "the spans lack the times."}}
	case slo.Missed == 0:
		return []finding{{Lead: fmt.Sprintf("%s met the objectives, and none is known to have missed.", explain.Requests(slo.Met))}}
	default:
		return []finding{{Lead: fmt.Sprintf("%s of %s missed the objectives.", waterfall.Number(int64(slo.Missed)), explain.Requests(r.Requests))}}
	}
}

func losses(r *explain.Report) (all []finding) {
	several := slices.ContainsFunc(r.Causes, func(l explain.Loss) bool { return l.Engine != r.Causes[0].Engine })
	for _, l := range r.Causes {
		most := slices.MaxFunc(slices.Sorted(maps.Keys(l.Phases)), func(a, b string) int { return cmp.Compare(l.Phases[a], l.Phases[b]) })
		where := "in " + most
		if most == "unexplained" {
			where = "outside any phase"
		}
		if share := l.Phases[most] / l.Seconds; share < 0.995 {
			where = explain.Percent(share) + " of it " + where
		}
		who := explain.Requests(l.Requests)
		if several {
			who += " on " + terminal.Text(l.Engine)
		}
		f := finding{Lead: sentence(causeText(l.Cause)), Text: fmt.Sprintf("%s lost about %s in all, %s.", who, duration(l.Seconds), where)}
		if l.Remedy != "" {
			f.Advice = "Remedy: " + l.Remedy + "."
		}
		all = append(all, f)
	}
	return all
}

func worstCulprit(culprits []culprit) []finding {
	if len(culprits) == 0 {
		return nil
	}
	c, lead := culprits[0], "One prompt did the most harm."
	if c.InputTokens > 0 {
		lead = fmt.Sprintf("One %s-token prompt did the most harm.", waterfall.Number(c.InputTokens))
	}
	return []finding{{Lead: lead, Text: c.Request.Harm, Request: c.Request}}
}

func parties(r *explain.Report) []finding {
	if r.By == nil || len(r.By.Values) < 2 {
		return nil
	}
	name := func(p explain.Party) string {
		if p.Value == "" {
			return "Requests with no " + terminal.Text(r.By.Key)
		}
		return fmt.Sprintf("Requests with %s %s", terminal.Text(r.By.Key), terminal.Text(p.Value))
	}
	var all []finding
	if p := r.By.Values[0]; p.Harm > 0 {
		all = append(all, finding{Lead: name(p) + " cost others the most:", Text: "about " + duration(p.Harm) + "."})
	}
	if p := slices.MaxFunc(r.By.Values, func(a, b explain.Party) int { return cmp.Compare(a.Lost, b.Lost) }); p.Lost > 0 {
		all = append(all, finding{Lead: name(p) + " lost the most:", Text: "about " + duration(p.Lost) + "."})
	}
	return all
}

// typical says where the time went in the largest group, whether or not there is a cause.
func typical(r *explain.Report) []finding {
	// Where legs were joined, a group of single legs is not what clients saw.
	groups := slices.DeleteFunc(slices.Concat(r.Pairs, r.Groups), func(g explain.Group) bool {
		return len(r.Pairs) > 0 && (g.Role == string(phase.RolePrefill) || g.Role == string(phase.RoleDecode))
	})
	g := slices.MaxFunc(groups, func(a, b explain.Group) int { return cmp.Compare(a.Total.Count, b.Total.Count) })
	if g.Total.Count == 1 {
		return nil
	}
	who := "Requests"
	if g.Total.Count < r.Requests {
		who = "On " + join(g.Engine, g.Model, g.Role) + ", requests"
	}
	text := fmt.Sprintf("%s took %s at the median and %s at p95.", who, duration(g.Total.P50), duration(g.Total.P95))
	// A decode's length is mostly that of its answer.
	early := slices.DeleteFunc(slices.Clone(g.Phases), func(p explain.PhaseGroup) bool {
		return p.Phase == phase.Decode.String() || p.Phase == phase.Inference.String()
	})
	if len(early) > 1 && g.TTFT.Count > 0 {
		p, about := slices.MaxFunc(early, func(a, b explain.PhaseGroup) int { return cmp.Compare(a.P95, b.P95) }), ""
		if p.Estimated > 0 {
			about = "about "
		}
		text += fmt.Sprintf(" At p95, TTFT was %s, and its longest phase was %s, with %s%s.", duration(g.TTFT.P95), p.Phase, about, duration(p.P95))
	}
	return []finding{{Text: text}}
}
