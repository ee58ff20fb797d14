// Package series keeps cumulative histograms and counters that we observe
// ourselves, capped in number and forgotten when their server goes quiet.
// Nothing here is safe for concurrent use.
package series

import (
	"strings"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/model/instance"
	"github.com/phasetree/phasetree/internal/model/metric"
)

// maxLabel is the longest model or instance name that gets series of its own.
const maxLabel = 512

// leastSeries is the room kept for each source: its count of requests and three
// phases. Phases can come seconds after their request, when the set has filled.
const leastSeries = 4

// Metric is a counter, or a histogram with its bounds. Series refer to it by address.
type Metric struct {
	*metric.Def
	Bounds []float64
}

// Source is the server and model that series describe. Empty fields are left out.
type Source struct {
	Server              instance.ID
	Engine, Model, Role string
	Dimensions          Dimensions
	// Proxied says that the proxy saw the requests, not the engine.
	Proxied bool
}

// Label is a further attribute of a series. Its values must be a small, closed set.
type Label struct {
	Key, Value string
	// Bool says that Value is "true" or "false", and is to be written as such.
	Bool bool
}

// Labels are a series' further attributes. Those with no value are left out.
type Labels [3]Label

// Set holds the series of many sources.
type Set struct {
	limit      int
	expiry     time.Duration
	size       int
	dimensions []string
	groups     map[Source]*Group
	// overflow takes what has no room, so that totals stay right.
	overflow Group
}

// NewSet makes a set that takes no new source once it has limit series, and
// forgets a source that has been quiet for expiry. The dimensions are the keys
// of its sources' Dimensions.
func NewSet(limit int, expiry time.Duration, dimensions ...string) *Set {
	s := &Set{limit: limit, expiry: expiry, dimensions: dimensions, groups: map[Source]*Group{}}
	s.overflow = Group{set: s, overflow: true}
	return s
}

// Len is the number of series.
func (s *Set) Len() int { return s.size }

// Group returns the series of a source that was active at now. Past the limit
// it returns the one group marked otel.metric.overflow. The result is valid
// until the next Collect.
func (s *Set) Group(source Source, now time.Time) *Group {
	g := s.groups[source]
	if g == nil {
		mend(&source.Server.Name, &source.Server.Namespace, &source.Engine, &source.Model, &source.Role)
		g = s.groups[source]
	}
	if g == nil {
		if s.size >= s.limit || len(s.groups)*leastSeries >= s.limit || max(len(source.Engine), len(source.Server.Name), len(source.Server.Namespace), len(source.Model), len(source.Role), source.Dimensions.longest()) > maxLabel {
			g = &s.overflow
		} else {
			g = &Group{set: s, source: source}
			s.groups[source] = g
		}
	}
	g.active = now
	return g
}

// Group holds the series of one source.
type Group struct {
	set      *Set
	source   Source
	overflow bool
	active   time.Time
	series   []*Series
}

// Overflow reports whether the group's source found no room.
func (g *Group) Overflow() bool { return g.overflow }

// Series finds or starts a series.
func (g *Group) Series(m *Metric, labels Labels) *Series {
	for _, s := range g.series {
		if s.metric == m && s.labels == labels {
			return s
		}
	}
	s := &Series{metric: m, labels: labels, start: pcommon.NewTimestampFromTime(g.active)}
	if m.Bounds != nil {
		s.buckets = make([]uint64, len(m.Bounds)+1)
		s.exemplars = make([]exemplar, min(len(s.buckets), maxExemplars))
	}
	g.series = append(g.series, s)
	g.set.size++
	return s
}

// mend makes texts valid UTF-8. OTLP lets a sender's other bytes through, and
// exporters refuse a series that has them.
func mend(texts ...*string) {
	for _, text := range texts {
		*text = strings.ToValidUTF8(*text, "\uFFFD")
	}
}
