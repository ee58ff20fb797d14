package main

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	inference "github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/engine/all"
	"github.com/phasetree/phasetree/internal/model/metric"
)

// describeEngines is what the chart's templates know of the engines.
func describeEngines() ([]byte, error) {
	type description struct {
		Name      string   `json:"name"`
		Title     string   `json:"title"`
		PythonSDK bool     `json:"pythonSDK"`
		Metrics   string   `json:"metrics,omitempty"`
		Tracing   []string `json:"tracing,omitempty"`
	}
	var engines []description
	for _, e := range all.All {
		engines = append(engines, description{e.Name, e.Title, e.PythonSDK, e.Setup.Metrics, e.Setup.Tracing})
	}
	text, err := json.MarshalIndent(engines, "", "  ")
	return append(text, '\n'), err
}

// engineLists are the lists that a line of the alerts can ask for.
var engineLists = map[string]func(*inference.Engine) bool{
	"with spans": func(e *inference.Engine) bool { return e.Spans != nil },
	"that count no requests": func(e *inference.Engine) bool {
		return e.Metrics != nil && !slices.ContainsFunc(e.Metrics.Dialects, func(d inference.Dialect) bool {
			return slices.ContainsFunc(d.Rules, func(r inference.Rule) bool { return r.Metric == metric.RequestsFinished })
		})
	},
}

// fillEngineLists writes the engines into each line that ends in "# generated: engines LIST".
func fillEngineLists(alerts []byte) []byte {
	for name, keep := range engineLists {
		line := regexp.MustCompile(`(?m)(` + engine + `=~")[^"]*(".* # generated: engines ` + name + `)$`)
		alerts = line.ReplaceAll(alerts, []byte("${1}"+strings.Join(all.Names(keep), "|")+"${2}"))
	}
	return alerts
}
