package report

import (
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/phasetree/phasetree/internal/engine/reply"
	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/instance"
	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/series"
)

const (
	maxSeries = 2000
	maxModels = 256
	// Long, because a local model may well be left alone overnight.
	seriesExpiry = 24 * time.Hour
)

// The GenAI conventions' bounds, carried on to what a queue on a CPU can take.
var (
	requestBounds = []float64{.01, .02, .04, .08, .16, .32, .64, 1.28, 2.56, 5.12, 10.24, 20.48, 40.96, 81.92, 163.84, 327.68, 655.36}
	waitBounds    = []float64{.001, .005, .01, .02, .04, .06, .08, .1, .25, .5, .75, 1, 2.5, 5, 7.5, 10, 20, 40, 80, 160, 320, 640}
)

var instruments = func() map[*metric.Def]*series.Metric {
	all := map[*metric.Def]*series.Metric{}
	for def, bounds := range map[*metric.Def][]float64{
		metric.RequestDuration:     requestBounds,
		metric.TimeToFirstToken:    waitBounds,
		metric.EnginePhaseDuration: waitBounds,
		metric.TimePerOutputToken:  reply.GapBounds[:],
		metric.InterTokenLatency:   reply.GapBounds[:],
		metric.RequestsFinished:    nil,
		metric.TokensInput:         nil,
		metric.TokensOutput:        nil,
		metric.TokensCached:        nil,
	} {
		all[def] = &series.Metric{Def: def, Bounds: bounds}
	}
	return all
}()

var outcomes = [...]string{phase.Completed: metric.OutcomeSuccess, phase.Aborted: metric.OutcomeAborted, phase.Failed: metric.OutcomeError}

// outcome is the value of phasetree.outcome.
func (r *Record) outcome() string {
	if status := r.call.Status; status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable {
		return metric.OutcomeRejected
	}
	return outcomes[r.Ending]
}

// Meter keeps the request metrics that an engine lacks.
type Meter struct {
	mu     sync.Mutex
	set    *series.Set
	engine string
	server instance.ID
	// served holds the models that the engine has named. Other names are only a
	// client's word, and get no series of their own.
	served *simplelru.LRU[string, struct{}]
}

// NewMeter makes a meter for one server.
func NewMeter() *Meter {
	served, _ := simplelru.NewLRU[string, struct{}](maxModels, nil) // The size is positive.
	return &Meter{set: series.NewSet(maxSeries, seriesExpiry), served: served}
}

// Observe counts a record, sampled or not.
func (m *Meter) Observe(r *Record) {
	m.mu.Lock()
	defer m.mu.Unlock()
	body, lacks := &r.call.Body, r.engine.Replies.Lacks
	if body.Model != "" {
		m.served.Add(body.Model, struct{}{})
	}
	if len(lacks) == 0 || r.LoadOnly {
		return
	}
	m.engine, m.server = r.Engine, r.Server
	source := series.Source{Engine: r.Engine, Server: r.Server}
	if m.served.Contains(r.Model) {
		source.Model = r.Model
	}
	o := observer{m.set.Group(source, r.End.AsTime()), lacks, series.Example{TraceID: r.traceID, SpanID: r.spanID, Time: r.End}}

	o.count(metric.RequestsFinished, phase.CountOf(1), series.Label{Key: attr.Outcome, Value: r.outcome()})
	o.count(metric.TokensInput, r.InputTokens, series.Label{})
	o.count(metric.TokensOutput, r.OutputTokens, series.Label{})
	o.count(metric.TokensCached, r.CachedTokens, series.Label{})
	// A burst of quick refusals must not make the server look fast.
	if r.Ending == phase.Completed {
		o.latencies(r)
	}
}

// Collect returns the metrics as they stand.
func (m *Meter) Collect(now time.Time) pmetric.Metrics {
	m.mu.Lock()
	defer m.mu.Unlock()
	metrics := pmetric.NewMetrics()
	resource := metrics.ResourceMetrics().AppendEmpty()
	describe(resource.Resource(), m.engine, m.server.Name)
	scope := resource.ScopeMetrics().AppendEmpty()
	scope.Scope().SetName(attr.Scope)
	m.set.Collect(now, scope.Metrics())
	return metrics
}

type observer struct {
	group   *series.Group
	lacks   []*metric.Def
	example series.Example
}

func (o observer) latencies(r *Record) {
	o.time(metric.RequestDuration, r.Duration(), series.Label{})
	if r.FirstToken != 0 {
		o.time(metric.TimeToFirstToken, phase.Between(r.Start, r.FirstToken), series.Label{})
	}
	for _, p := range r.Phases {
		// These series do not say how they were timed, so a phase that holds
		// another is left out. A queue is a remainder, but holds no other phase.
		if p.Timing == phase.Estimated && p.Kind != phase.Queue {
			continue
		}
		o.time(metric.EnginePhaseDuration, p.Duration(), series.Label{Key: attr.Phase, Value: p.Kind.String()})
		if steps := r.OutputTokens.Value - 1; p.Kind == phase.Decode && steps > 0 {
			o.time(metric.TimePerOutputToken, p.Duration()/time.Duration(steps), series.Label{})
		}
	}
	if body := &r.call.Body; body.Streamed && body.Gaps.Sum > 0 && r.FirstToken != 0 {
		if s := o.series(metric.InterTokenLatency, series.Label{}); s != nil {
			s.Merge(body.Gaps.Counts[:], body.Gaps.Sum.Seconds())
		}
	}
}

func (o observer) time(def *metric.Def, d time.Duration, label series.Label) {
	if s := o.series(def, label); s != nil {
		s.Observe(d.Seconds(), o.example)
	}
}

func (o observer) count(def *metric.Def, n phase.Count, label series.Label) {
	if !n.Known {
		return
	}
	if s := o.series(def, label); s != nil {
		s.Add(uint64(n.Value))
	}
}

// series is nil for a metric that a scrape gives.
func (o observer) series(def *metric.Def, label series.Label) *series.Series {
	if !slices.Contains(o.lacks, def) {
		return nil
	}
	return o.group.Series(instruments[def], series.Labels{label})
}
