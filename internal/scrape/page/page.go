// Package page reads Prometheus pages. From one scrape to the next little changes
// but the numbers. So a page is held as a layout, which is built once, and a
// list of values.
package page

import (
	"math"
	"strings"
	"unique"

	"github.com/prometheus/common/model"
)

// Page is one scrape.
type Page struct {
	*Layout
	// Values holds each sample's value, by slot.
	Values []float64
	// times holds the samples' own timestamps in milliseconds; empty if none has one.
	times []int64
}

// Slot is the place of a sample in Page.Values.
type Slot int32

// Absent is the slot of a sample that the page lacks.
const Absent Slot = -1

// Layout is all of a page but its values. It never changes.
type Layout struct {
	Families []*Family
	// Target holds the labels of target_info, which describe the resource.
	Target Labels
	// Started is the slot of process_start_time_seconds.
	Started Slot
	// Skipped is why the first line that could not be read was passed over, or nil.
	Skipped error

	openMetrics bool
	blocks      []block
	metadata    uint64 // a hash of the HELP, TYPE and UNIT lines that ignores their order
	slots       func() map[string]Slot
}

// block is a stretch of the page, as a rule one family, with its values cut
// out. The pages of a fleet share the blocks that they have in common.
type block struct {
	text    unique.Handle[string]
	samples []sample // in the order of their slots
}

// sample locates a sample's name and labels, and the place of its value, in its block.
type sample struct{ start, end, cut int32 }

// Family is the series of one metric.
type Family struct {
	// Name ends in _total where a counter's samples do.
	Name string
	Help string
	// Unit is in UCUM.
	Unit string
	Type model.MetricType
	// Scope holds the otel_scope_ labels, without that prefix.
	Scope  Labels
	Series []*Series
}

// Weight is about what the family costs in memory, here and in an exporter,
// counted in numbers with short labels.
func (f *Family) Weight() int {
	const bytesPerNumber, bytesPerLabel, bytesPerBucket = 1024, 32, 64
	bytes := 0
	for _, s := range f.Series {
		bytes += bytesPerNumber*3/4 + len(f.Name) + len(f.Help) + bytesPerBucket*len(s.Bounds)
		for _, l := range s.Labels {
			bytes += bytesPerLabel + len(l.Name) + len(l.Value)
		}
	}
	return 1 + bytes/bytesPerNumber
}

// With is the layout with only some of its families. It reads the same pages.
func (l *Layout) With(families []*Family) *Layout {
	lighter := *l
	lighter.Families = families
	return &lighter
}

// Series is a number, a histogram or a summary.
type Series struct {
	Labels Labels
	// Value is the count of a histogram or summary. It is never Absent.
	Value, Sum, Created Slot
	// Bounds are the finite bucket bounds or the quantiles, ascending.
	Bounds []float64
	// Buckets has a slot for each bound.
	Buckets []Slot
}

// Label is a label whose value is not empty.
type Label struct{ Name, Value string }

// Labels are in the order of their names.
type Labels []Label

// Get returns a label's value, or "".
func (ls Labels) Get(name string) string {
	for _, l := range ls {
		if l.Name == name {
			return l.Value
		}
	}
	return ""
}

// Key is a text that only equal labels share.
func (ls Labels) Key() string {
	var key strings.Builder
	for _, l := range ls {
		// Labels are UTF-8, which never holds this byte.
		key.WriteString(l.Name)
		key.WriteByte(0xff)
		key.WriteString(l.Value)
		key.WriteByte(0xff)
	}
	return key.String()
}

// Flat spells a metric's name with underscores for colons, as Ray, gateways
// and some OpenMetrics encoders do.
func Flat(name string) string { return strings.ReplaceAll(name, ":", "_") }

// IsCount reports whether a counter or a bucket can hold v.
func IsCount(v float64) bool { return v >= 0 && v < math.MaxInt64 }

// Sound reports whether a histogram's buckets and count are numbers that never fall.
func (p *Page) Sound(s *Series) bool {
	below := 0.0
	for _, slot := range s.Buckets {
		if v := p.Values[slot]; !IsCount(v) || v < below {
			return false
		}
		below = p.Values[slot]
	}
	return IsCount(p.Values[s.Value]) && p.Values[s.Value] >= below
}

// Seconds is a value that holds a Unix time, or 0 if there is no such value.
func (p *Page) Seconds(slot Slot) float64 {
	if slot == Absent || !IsCount(p.Values[slot]*1e9) {
		return 0
	}
	return p.Values[slot]
}
