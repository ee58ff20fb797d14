package page

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unique"

	translator "github.com/open-telemetry/opentelemetry-collector-contrib/pkg/translator/prometheus"
	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/textparse"
)

const (
	suffixBucket  = "_bucket"
	suffixCount   = "_count"
	suffixCreated = "_created"
	suffixInfo    = "_info"
	suffixSum     = "_sum"
	suffixTotal   = "_total"
)

// The limits of one sample, far above what engines have. Adding a label to a
// point takes longer the more it has.
const (
	maxLabels      = 256
	maxSampleBytes = 1 << 20
)

// maxSkipped is after how many lines that are no samples a text is given up on.
const maxSkipped = 100

// suffixes lists what each type adds to a family's name to name a sample.
var suffixes = map[model.MetricType][]string{
	model.MetricTypeCounter:        {suffixTotal, suffixCreated},
	model.MetricTypeHistogram:      {suffixBucket, suffixCount, suffixSum, suffixCreated},
	model.MetricTypeSummary:        {suffixCount, suffixSum, suffixCreated},
	model.MetricTypeInfo:           {suffixInfo},
	model.MetricTypeGaugeHistogram: {suffixBucket, "_gcount", "_gsum"},
}

// boundLabels names the label that tells apart the samples of one series.
var boundLabels = map[model.MetricType]string{
	model.MetricTypeHistogram: model.BucketLabel,
	model.MetricTypeSummary:   model.QuantileLabel,
}

type familyKey struct{ name, scope string }

type seriesKey struct {
	family *Family
	labels string
}

type bucket struct {
	bound float64
	slot  Slot
}

// builder groups a page's samples into families and series.
type builder struct {
	layout    *Layout
	described map[string]*Family // without series
	families  map[familyKey]*Family
	series    map[seriesKey]*Series
	buckets   map[*Series][]bucket
	labelSets map[string]Labels // most recur in many families
	// The block so far.
	text    []byte
	samples []sample
	// Those of the current sample: all of them, and those of its series.
	labels labels.Labels
	own    Labels
}

// build parses a page from nothing. It passes over lines that it cannot read,
// unless they outnumber the samples.
func build(body []byte, openMetrics bool, maxSeries int) (Page, error) {
	p := Page{Layout: &Layout{Started: Absent, openMetrics: openMetrics}}
	b := builder{
		layout: p.Layout, described: map[string]*Family{}, families: map[familyKey]*Family{},
		series: map[seriesKey]*Series{}, buckets: map[*Series][]bucket{}, labelSets: map[string]Labels{},
	}
	// The parser tells no positions, so we follow it: each entry is one line.
	parser, next, copied, skipped := newParser(body, openMetrics), 0, 0, 0
	for skipped <= max(len(p.Values), maxSkipped) {
		start := len(body) - len(bytes.TrimLeft(body[next:], " \t\n"))
		entry, err := parser.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		end := start
		switch {
		case err != nil && start == len(body):
			return Page{}, syntaxError(err)
		case err != nil && start > next:
			// OpenMetrics allows no blank line, so the next line may be sound.
			parser, next = newParser(body[start:], openMetrics), start
			continue
		case err != nil:
		case entry == textparse.EntrySeries && len(p.Values) == maxSeries, len(b.described) > 2*maxSeries:
			return Page{}, ErrTooManySeries
		case entry != textparse.EntrySeries:
			if len(b.samples) > 0 {
				b.endBlock()
			}
			b.describe(parser, entry)
		default:
			series, at, value := parser.Series()
			if err = b.parseLabels(parser, series, body[start:]); err != nil {
				break
			}
			end += len(series)
			valueStart := len(body) - len(bytes.TrimLeft(body[end:], " \t"))
			shift := len(b.text) - copied
			b.text = append(b.text, body[copied:valueStart]...)
			copied = valueStart + max(0, bytes.IndexAny(body[valueStart:], " \t\n"))

			slot := Slot(len(p.Values))
			b.samples = append(b.samples, sample{int32(start + shift), int32(end + shift), int32(len(b.text))})
			p.Values = append(p.Values, 0)
			p.set(slot, value, at)
			b.add(b.labels, slot)
		}
		_, rest, _ := bytes.Cut(body[end:], []byte("\n"))
		next = len(body) - len(rest)
		if err != nil {
			skipped++
			p.Skipped = cmp.Or(p.Skipped, syntaxError(err))
			parser = newParser(body[next:], openMetrics)
		}
	}
	if skipped > len(p.Values) {
		return Page{}, p.Skipped
	}
	b.text = append(b.text, body[copied:]...)
	b.endBlock()
	p.Values = slices.Clone(p.Values)
	b.finish()
	return p, nil
}

func (b *builder) endBlock() {
	b.layout.blocks = append(b.layout.blocks, block{unique.Make(string(b.text)), slices.Clone(b.samples)})
	b.text, b.samples = b.text[:0], b.samples[:0]
}

func (b *builder) parseLabels(parser textparse.Parser, series, line []byte) error {
	if !bytes.HasPrefix(line, series) {
		return fmt.Errorf("stray bytes in or before %.100q", series)
	}
	if len(series) > maxSampleBytes {
		return fmt.Errorf("a sample is over %d bytes long: %.100q", maxSampleBytes, series)
	}
	parser.Labels(&b.labels)
	if b.labels.Len() > maxLabels {
		return fmt.Errorf("a sample has over %d labels: %.100q", maxLabels, series)
	}
	if name, twice := b.labels.HasDuplicateLabelNames(); twice {
		return fmt.Errorf("label %q is repeated in %.100q", name, series)
	}
	return nil
}

func (b *builder) describe(parser textparse.Parser, entry textparse.Entry) {
	name, text := describe(parser, entry)
	if name == nil {
		return
	}
	b.layout.metadata += hashMetadata(name, text)
	f := b.described[string(name)]
	if f == nil || f.Name != string(name) {
		f = &Family{Name: string(name), Type: model.MetricTypeUnknown}
		b.described[f.Name] = f
		// vLLM's OpenMetrics page has colons in these lines, but not in its samples.
		b.described[Flat(f.Name)] = cmp.Or(b.described[Flat(f.Name)], f)
	}
	switch entry {
	case textparse.EntryHelp:
		f.Help = string(text)
	case textparse.EntryUnit:
		f.Unit = translator.UnitWordToUCUM(string(text))
	default:
		f.Type = model.MetricType(text)
	}
}

// split finds the description of a sample's family, and the suffix that its type added.
func (b *builder) split(name string) (described Family, suffix string) {
	if f := b.described[name]; f != nil {
		return *f, ""
	}
	if i := strings.LastIndexByte(name, '_'); i > 0 {
		if f := b.described[name[:i]]; f != nil && slices.Contains(suffixes[f.Type], name[i:]) {
			return *f, name[i:]
		}
	}
	return Family{Type: model.MetricTypeUnknown}, ""
}

func (b *builder) add(ls labels.Labels, slot Slot) {
	name := ls.Get(model.MetricNameLabel)
	described, suffix := b.split(name)
	boundLabel, composite := boundLabels[described.Type]
	own, scope := b.sortOut(ls, boundLabel)
	switch {
	case described.Type == model.MetricTypeGaugeHistogram:
		return // OTLP has no such type
	case name == "target_info":
		b.layout.Target = slices.Clone(own)
		return
	case name == "up":
		name = model.ExportedLabelPrefix + name // ours has that name
	case name == "process_start_time_seconds":
		b.layout.Started = slot
	case composite:
		name = strings.TrimSuffix(name, suffix)
	case suffix == suffixCreated:
		name = strings.TrimSuffix(name, suffix) + suffixTotal
	}
	described.Name, described.Scope = name, scope
	s := b.seriesOf(b.familyOf(described), own)
	field := &s.Value
	switch {
	case suffix == suffixCreated:
		field = &s.Created
	case suffix == suffixSum:
		field = &s.Sum
	case composite && suffix != suffixCount:
		if bound, err := strconv.ParseFloat(ls.Get(boundLabel), 64); err == nil && bound < math.Inf(1) {
			b.buckets[s] = append(b.buckets[s], bucket{bound, slot})
		}
		return
	}
	// Of a repeated sample the first counts, as in Prometheus.
	if *field == Absent {
		*field = slot
	}
}

// sortOut parts the labels of a series from those of its scope.
func (b *builder) sortOut(ls labels.Labels, boundLabel string) (own, scope Labels) {
	own = b.own[:0]
	ls.Range(func(l labels.Label) {
		name, ofScope := strings.CutPrefix(l.Name, "otel_scope_")
		switch {
		case l.Value == "" || l.Name == model.MetricNameLabel || l.Name == boundLabel:
		case ofScope:
			scope = append(scope, Label{name, l.Value})
		case name == model.JobLabel || name == model.InstanceLabel:
			// Prometheus exporters make these two from the resource.
			own = append(own, Label{model.ExportedLabelPrefix + name, l.Value})
		default:
			own = append(own, Label{name, l.Value})
		}
	})
	slices.SortFunc(own, func(a, b Label) int { return strings.Compare(a.Name, b.Name) })
	b.own = own
	return own, scope
}

func (b *builder) familyOf(described Family) *Family {
	key := familyKey{described.Name, described.Scope.Key()}
	f := b.families[key]
	if f == nil {
		f = new(described)
		f.Name = strings.Clone(f.Name) // not the sample's labels with it
		b.families[key] = f
		b.layout.Families = append(b.layout.Families, f)
	}
	return f
}

func (b *builder) seriesOf(f *Family, own Labels) *Series {
	if n := len(f.Series); n > 0 && slices.Equal(f.Series[n-1].Labels, own) {
		return f.Series[n-1]
	}
	key := seriesKey{f, own.Key()}
	s := b.series[key]
	if s == nil {
		if b.labelSets[key.labels] == nil {
			b.labelSets[key.labels] = slices.Clone(own)
		}
		s = &Series{Labels: b.labelSets[key.labels], Value: Absent, Sum: Absent, Created: Absent}
		b.series[key] = s
		f.Series = append(f.Series, s)
	}
	return s
}

func (b *builder) finish() {
	l := b.layout
	for s, buckets := range b.buckets {
		slices.SortStableFunc(buckets, func(a, b bucket) int { return cmp.Compare(a.bound, b.bound) })
		buckets = slices.CompactFunc(buckets, func(a, b bucket) bool { return a.bound == b.bound })
		s.Bounds, s.Buckets = make([]float64, len(buckets)), make([]Slot, len(buckets))
		for i, bucket := range buckets {
			s.Bounds[i], s.Buckets[i] = bucket.bound, bucket.slot
		}
	}
	for key, created := range b.series {
		// The text format has no start times, so Python's client sends them as gauges.
		if base, ok := strings.CutSuffix(key.family.Name, suffixCreated); ok {
			scope := key.family.Scope.Key()
			f := cmp.Or(b.families[familyKey{base + suffixTotal, scope}], b.families[familyKey{base, scope}])
			if s := b.series[seriesKey{f, key.labels}]; s != nil && s.Created == Absent {
				s.Created = created.Value
			}
		}
	}
	l.Families = slices.DeleteFunc(l.Families, func(f *Family) bool {
		f.Series = slices.DeleteFunc(f.Series, func(s *Series) bool { return s.Value == Absent })
		return len(f.Series) == 0
	})
	blocks := l.blocks
	l.slots = sync.OnceValue(func() map[string]Slot {
		slots, slot := map[string]Slot{}, Slot(0)
		for _, block := range blocks {
			for _, s := range block.samples {
				slots[block.text.Value()[s.start:s.end]] = slot
				slot++
			}
		}
		return slots
	})
}
