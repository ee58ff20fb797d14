package report

import (
	"cmp"
	"html/template"
	"reflect"
	"strings"
	"time"

	"github.com/phasetree/phasetree/internal/cli/explain"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/view/terminal"
	"github.com/phasetree/phasetree/internal/view/waterfall"
)

// shownParties is how many values of the --by attribute the page lists.
const shownParties = 50

// functions write figures as the terminal does. Names are cut, and have their
// unprintable characters spelled out, so that none can reorder the text around it.
var functions = template.FuncMap{
	"name": terminal.Text, "join": join, "label": label, "cause": causeText,
	"duration": duration, "percent": explain.Percent, "requests": explain.Requests,
	"number":  func(n reflect.Value) string { return waterfall.Number(n.Int()) },
	"clock":   func(t time.Time) string { return t.UTC().Format(time.DateTime + " MST") },
	"between": between,
	"legend": func(name string) string {
		kind, _ := phase.ParseKind(name)
		return waterfall.Legend(kind)
	},
	"firstParties": func(all []explain.Party) []explain.Party { return all[:min(len(all), shownParties)] },
}

func duration(seconds float64) string {
	return waterfall.Duration(time.Duration(seconds * float64(time.Second)))
}

func between(from, to time.Time) string {
	if d := to.Sub(from); d > 5*time.Minute {
		return d.Round(time.Second).String()
	}
	return waterfall.Duration(to.Sub(from))
}

func join(names ...string) string {
	var shown []string
	for _, name := range names {
		if name != "" {
			shown = append(shown, terminal.Text(name))
		}
	}
	return strings.Join(shown, " · ")
}

func label(name string) string {
	return cmp.Or(map[string]string{"ttft": "TTFT", "tpot": "TPOT", "total": "total time"}[name], name)
}

func causeText(name string) string {
	kind, _ := phase.ParseCause(name)
	return waterfall.CauseText(kind)
}

// sentence gives a clause of ours its capital and full stop.
func sentence(clause string) string {
	if clause == "" {
		return ""
	}
	return strings.ToUpper(clause[:1]) + strings.TrimSuffix(clause[1:], ".") + "."
}
