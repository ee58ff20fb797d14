package engine

import (
	"net/url"
	"regexp"
	"slices"

	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/model/phase"
)

// Metrics describes an engine's Prometheus page.
type Metrics struct {
	// Paths are where the page may be, besides /metrics.
	Paths []string
	// Port holds the page in a pod that declares several ports; 0 if the API's does.
	Port int32
	// Dialects are the sets of names that the page can hold, the best first.
	Dialects []Dialect
	// Model says how to ask for the model; nil if the page names it.
	Model *ModelQuery
	// NewFetcher is set if a plain GET of the page can disturb the server.
	NewFetcher func() Fetcher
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

// Get is a GET request to a server. The path is relative to the page's, and
// empty for the page itself. The query is added to the target's own.
type Get func(path string, query url.Values) ([]byte, error)

// Fetcher gets the page of one server, time and again.
type Fetcher interface {
	// Fetch returns the page in the text format, or nil and no error if a plain
	// GET will do, as on another engine's server. query is the target's own.
	Fetch(get Get, query url.Values) ([]byte, error)
}

// Dialect is a set of series that belong together. Names are spelled with
// underscores; a page may use colons.
type Dialect struct {
	// Prefixes start the names; the first is shown in the docs. A series with
	// such a name proves the dialect, but under an empty prefix only one that a
	// rule or Marks names.
	Prefixes []string
	// Marks are names that are typical of the dialect. It is recognised under a
	// prefix that is not listed, or none, if one of these is among its names there.
	Marks []string
	// Requires lists the labels that its series all have.
	Requires []string
	// ModelLabel and RoleLabel name the labels that hold these, if any do.
	ModelLabel, RoleLabel string
	// Placeholders are the values of ModelLabel that name no model.
	Placeholders []string
	// Steps matches the models that serve a part of another's requests, or only
	// pass them on. Beside other models they give only the requests that wait for them.
	Steps *regexp.Regexp
	// Mirrors is set if some series repeat others.
	Mirrors *Mirrors
	// Outer marks the series of a server around the engine proper, which count
	// only where the engine's own give nothing.
	Outer bool
	// Hides lists what an outer dialect gets wrong for the models of this one.
	Hides []*metric.Def
	// Hosts says that the server sends the spans of the one engine inside it.
	Hosts bool
	// Rules are tried in order. For each model, a metric comes from the first
	// rule that finds a series.
	Rules []Rule
}

// Mirrors describes ranks that all report the same work. The lowest counts.
type Mirrors struct {
	// Ranks are the labels that number them, the most significant first.
	Ranks []string
	// Replicas are the labels that tell apart groups of ranks that do different work.
	Replicas []string
}

// Rule makes one of our metrics by adding up series. A utilization is their mean.
type Rule struct {
	Metric *metric.Def
	// Phase is set for metric.EnginePhaseDuration.
	Phase string
	// From lists the series. Each is added under the first source that fits it.
	From []Source
	// PerUnit is how many of the series' units make one of ours; 0 means 1.
	PerUnit float64
	// PerScheduler says that the page has one of these series for each scheduler.
	PerScheduler bool
	// Adds says that the series are added to what an earlier rule gives, and are
	// nothing without it.
	Adds bool
	// NotOn is a role in which the series mean something else. Only the page's
	// own word counts, since a declared role may be wrong.
	NotOn phase.Role
	// Needs says what it takes for the series to be on the page.
	Needs string
	// Note warns of how the series differ from the metric's definition.
	Note string
}

// Source selects series.
type Source struct {
	// Name lacks the prefix. It may be a histogram's with _sum or _count.
	Name  string
	Match Match
	// Outcome is set for metric.RequestsFinished.
	Outcome string
	// Subtract takes the series away from a counter or gauge. The result is never
	// negative, and a counter never falls.
	Subtract bool
	// Required says that the rule gives nothing on a page that lacks the series.
	Required bool
	// Level marks a gauge among a counter's sources, whose fall is no restart.
	Level bool
	// Unreliable says that the series may stay 0 whatever happens, so that it is
	// left out until it has counted something.
	Unreliable bool

	// At most one of the rest is set. It selects, for each series, the one that
	// has the same labels but for those that it matches.

	// Within is a histogram of the same requests whose times hold these. What
	// does not fit in it is a fault of the engine's, and is left out.
	Within *Source
	// After is a histogram of an earlier part of the same wait, which is added to this one.
	After *Source
	// Slots is set for a gauge of waiting requests that never forgets those that
	// gave up. It is the gauge of the slots in use: while one is free, none waits.
	Slots *Source
}

// Match says which values labels must have; "a|b" allows both. A missing label has the value "".
type Match map[string]string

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
	return []Source{{Name: name, Match: Match{label: value}}}
}

// PhaseRule is the rule for a phase's histogram.
func PhaseRule(kind phase.Kind, name string) Rule {
	return Rule{Metric: metric.EnginePhaseDuration, Phase: kind.String(), From: From(name)}
}

// Hosts reports whether other engines run inside this one.
func (m *Metrics) Hosts() bool {
	return m != nil && slices.ContainsFunc(m.Dialects, func(d Dialect) bool { return d.Hosts })
}
