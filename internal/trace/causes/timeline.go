package causes

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/server/history"
)

// sameStep is how far apart two instants of one engine step can be placed, in seconds.
const sameStep = 0.005

// Timeline is one scheduler's requests during some time. Its times are seconds
// from its origin. The zero value is ready for Lay, and is reused to save memory.
type Timeline struct {
	profile  Profile
	readings history.Readings
	origin   pcommon.Timestamp
	requests []request // in the order that they finished

	// running counts the requests that hold a slot, and context the tokens of those that decode.
	running, context curve
	// full is 1 while every slot is taken.
	full curve
	// prefills do not overlap, and are in order.
	prefills []prefill

	rises, falls []change
	byFirstToken []*request
}

// request is a run in the timeline's units.
type request struct {
	*history.Run
	start, queued, scheduled, firstToken, finished float64
	// steps is the number of tokens after the first, and computed that of prompt tokens not known to be cached.
	steps, computed float64
}

// prefill is the time that the server gave to one request's prompt.
type prefill struct {
	of         *request
	start, end float64
	// before is the time in all earlier prefills.
	before float64
	// shared says that another prompt of the same steps could have taken this time instead.
	shared bool
}

func (t *Timeline) seconds(at pcommon.Timestamp) float64 {
	return float64(phase.Between(t.origin, at)) / 1e9
}

func (t *Timeline) interval(from, to float64) phase.Interval {
	return phase.Interval{Start: phase.After(t.origin, duration(from)), End: phase.After(t.origin, duration(to))}
}

func duration(seconds float64) time.Duration { return time.Duration(seconds * 1e9) }

func (t *Timeline) requestOf(run *history.Run) request {
	r := request{
		Run: run, start: t.seconds(run.Start), queued: t.seconds(run.Queued), scheduled: t.seconds(run.Scheduled),
		firstToken: t.seconds(run.FirstToken), finished: t.seconds(run.Finished), steps: float64(max(run.Output-1, 0)),
	}
	if run.Cache != history.Fetched {
		r.computed = float64(max(run.Input-run.Cached, 0))
	}
	return r
}

// Lay puts on the timeline the runs that were on the server during some time.
// It keeps pointers into runs and readings.
func (t *Timeline) Lay(runs history.Runs, readings history.Readings, profile Profile, during phase.Interval) {
	t.take(runs, readings, during)
	t.profile = profile
	// The first long prompt and the first queue must not wait for the next Learn.
	if profile.token == 0 {
		t.profile.token = t.learnToken()
	}
	t.layPrefills()
	t.layLoad()
	t.full = t.full[:0]
	if slices.ContainsFunc(t.requests, func(r request) bool { return r.scheduled-r.queued >= Least.Seconds() }) {
		t.learnSlots(t.seconds(during.Start), runs[0].Start)
		t.layFull()
	}
}

func (t *Timeline) take(runs history.Runs, readings history.Readings, during phase.Interval) {
	t.readings, t.origin, t.requests, t.byFirstToken = readings, during.End, t.requests[:0], t.byFirstToken[:0]
	for i := runs.From(during.Start); i < len(runs); i++ {
		if runs[i].Queued <= during.End {
			t.requests = append(t.requests, t.requestOf(&runs[i]))
		}
	}
	for i := range t.requests {
		r := &t.requests[i]
		if r.HiddenWait {
			// A wait for a slot ends as another request does, so only what follows is surely prefill.
			r.scheduled = max(r.scheduled, t.lastFinish(r.firstToken))
			r.queued = r.scheduled
		}
		t.byFirstToken = append(t.byFirstToken, r)
	}
	slices.SortFunc(t.byFirstToken, func(a, b *request) int { return cmp.Compare(a.firstToken, b.firstToken) })
	// Of the prompts that end in one step, the one that began first ran first.
	for i := 1; i < len(t.byFirstToken); i++ {
		for rs, j := t.byFirstToken, i; j > max(0, i-64) && math.Abs(rs[j].firstToken-rs[j-1].firstToken) < sameStep && rs[j].scheduled < rs[j-1].scheduled; j-- {
			rs[j], rs[j-1] = rs[j-1], rs[j]
		}
	}
}

// lastFinish is when a request last ended before a time.
func (t *Timeline) lastFinish(before float64) float64 {
	if i := sort.Search(len(t.requests), func(i int) bool { return t.requests[i].finished >= before }); i > 0 {
		return t.requests[i-1].finished
	}
	return math.Inf(-1)
}

// layPrefills goes backwards from the first tokens, and gives each prompt the time
// that its tokens can cost. A prefill's own length would be too much for a short
// prompt that shared a long step, or for one that was preempted.
func (t *Timeline) layPrefills() {
	t.prefills = t.prefills[:0]
	free := math.Inf(1)
	for _, r := range slices.Backward(t.byFirstToken) {
		wanted := r.firstToken - r.scheduled
		// Of a prompt whose length is not stated, we know only the time of its prefill.
		if r.Input > 0 || r.HiddenWait || r.Cache == history.Fetched {
			wanted = min(wanted, t.profile.longestPrefill(r.computed))
		}
		p := prefill{of: r, end: min(r.firstToken, free)}
		p.start = max(r.scheduled, p.end-wanted)
		// The later prompt may have been in the prefix cache, and taken this one's time.
		if n := len(t.prefills); n > 0 && p.end-p.start < wanted/2 {
			later := &t.prefills[n-1]
			later.shared = later.shared || wanted > (later.end-later.start)/2
		}
		if p.start < p.end {
			t.prefills, free = append(t.prefills, p), p.start
		}
	}
	slices.Reverse(t.prefills)
	for i := 1; i < len(t.prefills); i++ {
		earlier := &t.prefills[i-1]
		t.prefills[i].before = earlier.before + earlier.end - earlier.start
	}
}

func (t *Timeline) layLoad() {
	t.rises, t.falls = t.rises[:0], t.falls[:0]
	for i, r := range t.byFirstToken {
		t.rises = append(t.rises, change{r.firstToken, r.context()})
		t.falls = append(t.falls, change{t.requests[i].finished, -t.requests[i].context()})
	}
	t.context.merge(t.rises, t.falls)

	for i, r := range t.byFirstToken {
		t.rises[i] = change{r.scheduled, 1}
		// Early, since the next in its slot can seem to start before it ends.
		t.falls[i] = change{t.requests[i].finished - t.profile.handover(), -1}
	}
	slices.SortFunc(t.rises, func(a, b change) int { return cmp.Compare(a.at, b.at) })
	t.running.merge(t.rises, t.falls)
}

// context is the mean number of tokens that a decode step reads for the request.
func (r *request) context() float64 { return float64(r.Input) + r.steps/2 }

// layFull passes over the dips in which a slot changes hands.
func (t *Timeline) layFull() {
	if t.profile.Slots == 0 {
		return
	}
	full := false
	for _, p := range t.running {
		if full == (p.value >= float64(t.profile.Slots)) {
			continue
		}
		full = !full
		switch n := len(t.full); {
		case !full:
			t.full.set(p.at+t.profile.handover(), 0)
		case n > 0 && p.at < t.full[n-1].at+2*t.profile.handover():
			t.full = t.full[:n-1]
		default:
			t.full.set(p.at, 1)
		}
	}
}

// prefillsIn lists the prefills that overlap a time.
func (t *Timeline) prefillsIn(from, to float64) []prefill {
	ps := t.prefills[sort.Search(len(t.prefills), func(i int) bool { return t.prefills[i].end > from }):]
	return ps[:sort.Search(len(ps), func(i int) bool { return ps[i].start >= to })]
}

// prefilling is the time in some prefills, cut to from and to.
func prefilling(ps []prefill, from, to float64) float64 {
	if len(ps) == 0 {
		return 0
	}
	first, last := &ps[0], &ps[len(ps)-1]
	return last.before + min(last.end, to) - last.start - first.before - max(from-first.start, 0)
}

// stalled is the time by which prefills lengthened a decode: their own, less the
// step that the request took in each.
func (t *Timeline) stalled(r *request) (seconds float64, by []prefill) {
	by = t.prefillsIn(r.firstToken+sameStep, r.finished)
	return max(prefilling(by, r.firstToken, r.finished)-float64(len(by))*t.profile.step, 0), by
}

// load is the half-octave of the context that the server read in each step of a decode.
func (t *Timeline) load(r *request) int {
	context := t.context.area(r.firstToken, r.finished) / (r.finished - r.firstToken)
	if !(context > leastContext) {
		return 0
	}
	return min(int(2*math.Log2(context/leastContext)), loads-1)
}
