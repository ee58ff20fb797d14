package engine

import (
	"slices"

	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/model/phase"
)

// Metrics describes an engine's Prometheus page.
type Metrics struct {
	// Path is where the page is, if not at /metrics.
	Path string
	// Port holds the page in a pod that declares several ports; 0 if the API's does.
	Port int32
	// Dialects are the sets of names that the page can hold, the best first.
	Dialects []Dialect
	// Model says how to ask for the model; nil if the page names it.
	Model *ModelQuery
	// Pod reads the labels that the engine's own operator gives a pod: whether
	// the pod serves requests, whether as this engine and not a backend of it,
	// and in which role. It may be nil.
	Pod func(labels map[string]string) (serves, itself bool, role phase.Role)
}

// ModelQuery is a GET request whose reply names the model.
type ModelQuery struct {
	// Path is relative to the page's.
	Path string
	// Read returns "" unless the reply names exactly one model.
	Read func(reply []byte) string
}

// Dialect is a set of series that belong together. Names are spelled with
// underscores; a page may use colons.
type Dialect struct {
	// Prefixes start the names; the first is shown in the docs. A series with
	// such a name proves the dialect, but under an empty prefix only one that a
	// rule or Marks names.
	Prefixes []string
	// Marks are further names that prove the dialect.
	Marks []string
	// Requires lists the labels that its series all have.
	Requires []string
	// ModelLabel and RoleLabel name the labels that hold these, if any do.
	ModelLabel, RoleLabel string
	// Mirrors is set if some series repeat others.
	Mirrors *Mirrors
	// Outer marks the series of a server around the engine proper. Where the
	// page has other dialects, these count only for the models that those name.
	Outer bool
	// Hosts says that the server sends the spans of an engine inside it.
	Hosts bool
	// Rules are tried in order. For each model, a metric comes from the first
	// rule that finds a series.
	Rules []Rule
}

// Mirrors describes ranks that all report the same work. The lowest counts.
type Mirrors struct {
	// Ranks are the labels that number them, the most significant first.
	Ranks []string
	// Replica is the label that tells apart groups of ranks that do different work.
	Replica string
}

// Rule makes one of our metrics by adding up series. A utilization is their mean.
type Rule struct {
	Metric *metric.Def
	// Phase is set for metric.EnginePhaseDuration.
	Phase string
	// From lists the series. Each counts under the first source that fits it.
	From []Source
	// PerUnit is how many of the series' units make one of ours; 0 means 1.
	PerUnit float64
	// PerScheduler says that the page has one of these series for each scheduler.
	PerScheduler bool
	// NotOn is a role in which the series mean something else.
	NotOn phase.Role
	// Needs says what it takes for the series to be on the page.
	Needs string
	// Note warns of how the series differ from the metric's definition.
	Note string
}

// Source selects series.
type Source struct {
	// Name lacks the prefix. It may be a histogram's with _sum or _count.
	Name string
	// Label must have Value, if it is set. A missing label has the value "".
	Label, Value string
	// Outcome is set for metric.RequestsFinished.
	Outcome string
}

// From lists sources that need only a name.
func From(names ...string) []Source {
	sources := make([]Source, len(names))
	for i, name := range names {
		sources[i].Name = name
	}
	return sources
}

// Where is the one source whose label has a value.
func Where(name, label, value string) []Source {
	return []Source{{Name: name, Label: label, Value: value}}
}

// PhaseRule is the rule for a phase's histogram.
func PhaseRule(kind phase.Kind, name string) Rule {
	return Rule{Metric: metric.EnginePhaseDuration, Phase: kind.String(), From: From(name)}
}

// Hosts reports whether other engines run inside this one.
func (m *Metrics) Hosts() bool {
	return m != nil && slices.ContainsFunc(m.Dialects, func(d Dialect) bool { return d.Hosts })
}
