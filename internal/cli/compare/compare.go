// Package compare says whether a server got slower, by comparing two sets of
// its requests at like lengths and load.
package compare

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/phasetree/phasetree/internal/model/phase"
)

const (
	// confidence is the chance that all intervals of a report hold together.
	confidence = 0.95
	// minAlike is the fewest like requests on each side to judge by.
	minAlike = 20
	// Two runs of one server differ a little in ways that no spread within a run
	// shows. A change must be surely over this share, and over minSeconds.
	minChange, minSeconds = 0.02, 0.001
	// minTurnovers is how many requests, one after another, must fit in a side. A shorter one is a single episode.
	minTurnovers = 3
	// maxSamples bounds the work for a side. More would hardly narrow an interval.
	maxSamples = 10_000
	// maxGroups keeps a new model name on every request from flooding the report.
	maxGroups = 50
)

// Verdict says how a measure changed.
type Verdict string

// The verdicts.
const (
	Slower     Verdict = "slower"
	Faster     Verdict = "faster"
	NoChange   Verdict = "no clear change"
	CannotTell Verdict = "cannot tell"
)

// Side is the requests before a change, or after it, in the order in which they ended.
type Side struct {
	Name    string
	Samples []Sample
}

// Report is a comparison. Its JSON form is for scripts, with times in seconds.
type Report struct {
	Before     string  `json:"before"`
	After      string  `json:"after"`
	Confidence float64 `json:"confidence"`
	Groups     []Group `json:"groups"`
	// GroupsLeftOut counts the smallest, past the most that a report holds.
	GroupsLeftOut int `json:"groups_left_out,omitempty"`
}

// Group compares the requests of one engine and model.
type Group struct {
	Before   Traffic `json:"before"`
	After    Traffic `json:"after"`
	Measures []Row   `json:"measures"`
}

// Traffic describes one side of a group.
type Traffic struct {
	Engine string `json:"engine,omitempty"`
	Model  string `json:"model,omitempty"`
	// Role is set for prefill legs whose decode legs are not in the input.
	Role     string `json:"role,omitempty"`
	Requests int    `json:"requests"`
	// Failed counts those that failed or were aborted or refused. They are not compared.
	Failed int `json:"failed"`
	// Seconds runs from the first start to the last end.
	Seconds float64 `json:"seconds"`
	Servers int     `json:"servers"`
	// InputTokens and OutputTokens are means.
	InputTokens  float64 `json:"input_tokens"`
	OutputTokens float64 `json:"output_tokens"`
}

// Row compares one phase, or ttft, tpot or total.
type Row struct {
	Measure string  `json:"measure"`
	Verdict Verdict `json:"verdict"`
	// Reason says why it cannot tell.
	Reason string `json:"reason,omitempty"`
	// Seen are the plain means of all requests.
	Seen Means `json:"seen"`
	// The rest is of like requests, and is absent if it cannot tell.
	Like *Means `json:"like,omitempty"`
	// LikeRequests is about how many of each side count.
	LikeRequests int `json:"like_requests,omitempty"`
	// LikeLoad is false if the sides had no load in common, so that only the lengths are alike.
	LikeLoad   bool      `json:"like_load"`
	Difference *Estimate `json:"difference,omitempty"`
	// Change is a share: 0.3 is 30% slower. It is absent if a side took next to no time.
	Change *Estimate `json:"change,omitempty"`
}

// Means are a measure's, on both sides.
type Means struct {
	Before float64 `json:"before"`
	After  float64 `json:"after"`
}

// Compare compares the requests of each engine and model. If each side has
// only one, it compares them whatever their names.
func Compare(before, after Side) *Report {
	var kinds [2]map[kind][]*Sample
	for i, side := range [2]Side{before, after} {
		kinds[i] = map[kind][]*Sample{}
		for j := range side.Samples {
			s := &side.Samples[j]
			kinds[i][s.kind] = append(kinds[i][s.kind], s)
		}
	}
	var groups [][2][]*Sample
	if len(kinds[0]) == 1 && len(kinds[1]) == 1 {
		groups = append(groups, [2][]*Sample{kinds[0][before.Samples[0].kind], kinds[1][after.Samples[0].kind]})
	} else {
		all := maps.Clone(kinds[0])
		maps.Copy(all, kinds[1])
		for _, k := range slices.SortedFunc(maps.Keys(all), func(a, b kind) int {
			size := func(k kind) int { return len(kinds[0][k]) + len(kinds[1][k]) }
			return cmp.Or(size(b)-size(a), cmp.Compare(a.engine, b.engine), cmp.Compare(a.model, b.model), cmp.Compare(a.role, b.role))
		}) {
			groups = append(groups, [2][]*Sample{kinds[0][k], kinds[1][k]})
		}
	}

	report := &Report{Before: before.Name, After: after.Name, Confidence: confidence, GroupsLeftOut: max(0, len(groups)-maxGroups)}
	groups = groups[:min(len(groups), maxGroups)]
	intervals := 0
	for _, sides := range groups {
		if min(len(sides[0]), len(sides[1])) >= minAlike {
			intervals += len(measuresOf(sides))
		}
	}
	for _, sides := range groups {
		g := Group{Before: trafficOf(sides[0]), After: trafficOf(sides[1]), Measures: []Row{}}
		for _, m := range measuresOf(sides) {
			g.Measures = append(g.Measures, g.compare(sides, m, (1-confidence)/float64(max(1, intervals))))
		}
		report.Groups = append(report.Groups, g)
	}
	return report
}

// measuresOf lists the measures that any request has.
func measuresOf(sides [2][]*Sample) []measure {
	var all []measure
	for _, k := range phase.InOrder {
		all = append(all, measure(k))
	}
	return slices.DeleteFunc(append(all, ttft, tpot, total), func(m measure) bool {
		has := func(s *Sample) bool { return s.has(m) }
		return !slices.ContainsFunc(sides[0], has) && !slices.ContainsFunc(sides[1], has)
	})
}

func trafficOf(samples []*Sample) Traffic {
	if len(samples) == 0 {
		return Traffic{}
	}
	k, n := samples[0].kind, float64(len(samples))
	t := Traffic{Engine: k.engine, Model: k.model, Role: k.role, Requests: len(samples)}
	servers := map[int]bool{}
	for _, s := range samples {
		servers[s.server] = true
		t.Seconds = max(t.Seconds, samples[len(samples)-1].end-s.start)
		t.InputTokens, t.OutputTokens = t.InputTokens+s.prompt/n, t.OutputTokens+s.answer/n
		if s.failed {
			t.Failed++
		}
	}
	t.Servers = len(servers)
	return t
}

// having lists the successful requests that have a measure, and gives its mean.
func having(samples []*Sample, m measure) (found []*Sample, mean float64) {
	for _, s := range samples {
		if !s.failed && s.has(m) {
			found, mean = append(found, s), mean+float64(s.values[m])
		}
	}
	return found, mean / float64(max(1, len(found)))
}

// thin keeps at most maxSamples, evenly spread.
func thin(samples []*Sample) []*Sample {
	kept := make([]*Sample, min(len(samples), maxSamples))
	for i := range kept {
		// The golden ratio's multiples keep a pattern in the traffic from falling in step.
		_, offset := math.Modf(float64(i) * math.Phi)
		from, to := i*len(samples)/len(kept), (i+1)*len(samples)/len(kept)
		kept[i] = samples[from+int(offset*float64(to-from))]
	}
	return kept
}

func (g *Group) compare(all [2][]*Sample, m measure, alpha float64) Row {
	row := Row{Measure: m.String(), Verdict: CannotTell}
	var sides [2][]*Sample
	sides[0], row.Seen.Before = having(all[0], m)
	sides[1], row.Seen.After = having(all[1], m)
	if row.Reason = g.obstacle(all, sides, m); row.Reason != "" {
		return row
	}
	sides = [2][]*Sample{thin(sides[0]), thin(sides[1])}
	study := newStudy(sides, m, false)
	fitted := study.fit(gap{}, nil)
	if fitted.alike < minAlike {
		row.Reason = "the sides share too few requests of like prompt and answer lengths"
		return row
	}
	loaded := newStudy(sides, m, true)
	f := loaded.fit(gap{}, nil)
	likeLoad := f.alike >= max(minAlike, fitted.alike/10)
	if likeLoad {
		study, fitted = loaded, f
	}

	difference, logRatio := study.estimates(fitted, alpha)
	if !difference.finite() {
		row.Reason = "the like requests all lie in one stretch of time"
		return row
	}
	floor := 0.0
	if m != tpot {
		_, first := having(all[0], ttft)
		floor = max(minSeconds, minChange*first)
	}
	var change *Estimate
	if logRatio.finite() && min(fitted.means[0], fitted.means[1]) > floor && logRatio.High-logRatio.Low < math.Log(100) {
		change = &Estimate{math.Expm1(logRatio.Value), math.Expm1(logRatio.Low), math.Expm1(logRatio.High)}
	}
	verdict := NoChange
	switch floor = max(floor, minChange*fitted.means[0]); {
	case difference.Low > floor && (change == nil || change.Low > 0):
		verdict = Slower
	case difference.High < -floor && (change == nil || change.High < 0):
		verdict = Faster
	}
	// A slower server is fuller for that alone, so a load with nothing in common
	// is an excuse only if the traffic grew.
	switch {
	case !likeLoad && verdict == Slower && g.After.heavierThan(g.Before):
		row.Reason = "the traffic was heavier after, and the sides share too few requests at like load"
	case !likeLoad && verdict == Faster && g.Before.heavierThan(g.After):
		row.Reason = "the traffic was lighter after, and the sides share too few requests at like load"
	default:
		row.Verdict, row.Like, row.LikeRequests = verdict, &Means{fitted.means[0], fitted.means[1]}, int(math.Round(fitted.alike))
		row.LikeLoad, row.Difference, row.Change = likeLoad, &difference, change
	}
	return row
}

// obstacle says why the requests that have a measure cannot be compared, if so.
func (g *Group) obstacle(all, sides [2][]*Sample, m measure) string {
	if min(len(sides[0]), len(sides[1])) < minAlike {
		return fmt.Sprintf("each side needs %d successful requests, and they have %d and %d", minAlike, len(sides[0]), len(sides[1]))
	}
	var shares [2]float64
	for i, t := range [2]Traffic{g.Before, g.After} {
		shares[i] = float64(len(sides[i])) / float64(t.Requests-t.Failed)
		_, whole := having(all[i], total)
		_, queued := having(all[i], measure(phase.Queue))
		if t.Seconds < minTurnovers*(whole-queued) {
			return fmt.Sprintf("a side is a single episode; record for %d times as long as a request runs, or more", minTurnovers)
		}
	}
	// Which waits can be told apart depends on the load, so these would be different requests.
	if m < ttft && m != measure(phase.Decode) && math.Abs(shares[0]-shares[1]) > 0.2 {
		return fmt.Sprintf("%.0f%% of requests have this phase before, and %.0f%% after", 100*shares[0], 100*shares[1])
	}
	return ""
}

// heavierThan reports whether each server got more requests or tokens a second, by more than chance.
func (t Traffic) heavierThan(other Traffic) bool {
	rate := func(t Traffic) float64 { return float64(t.Requests) / t.Seconds / float64(t.Servers) }
	growth := max((1+t.InputTokens)/(1+other.InputTokens), (1+t.OutputTokens)/(1+other.OutputTokens), 1) * rate(t) / rate(other)
	return growth > 1+minChange+2*math.Sqrt(1/float64(t.Requests)+1/float64(other.Requests))
}
