package compare

import (
	"cmp"
	"slices"
	"sort"
)

// run is a request's time on one server.
type run struct {
	server            int
	start, first, end float64
	// prompt is what this server had to prefill.
	prompt, answer float64
}

// load is what else a request's server had to do. Longer prompts and answers
// slow their neighbours too, which like lengths alone would blame on the server.
type load struct {
	// ahead is how many requests were there when it came, and backlog how many
	// of their prompts' tokens were still to be prefilled.
	ahead, backlog float64
	// beside is how many were decoding on average while it did, and prefilled how
	// many tokens of other prompts were prefilled for each of its own.
	beside, prefilled float64
}

func loadsOf(runs []run) []load {
	type totals struct{ present, unprefilled, decoding, prefilled steps }
	servers := map[int]*totals{}
	for _, r := range runs {
		if servers[r.server] == nil {
			servers[r.server] = new(totals)
		}
		t := servers[r.server]
		t.present = append(t.present, step{at: r.start, level: 1}, step{at: r.end, level: -1})
		t.unprefilled = append(t.unprefilled, step{at: r.start, level: r.prompt}, step{at: r.first, level: -r.prompt})
		t.decoding = append(t.decoding, step{at: r.first, level: 1}, step{at: r.end, level: -1})
		t.prefilled = append(t.prefilled, step{at: r.first, level: r.prompt})
	}
	for _, t := range servers {
		for _, s := range []steps{t.present, t.unprefilled, t.decoding, t.prefilled} {
			s.accumulate()
		}
	}
	loads := make([]load, len(runs))
	for i, r := range runs {
		t := servers[r.server]
		loads[i] = load{ahead: max(0, t.present.at(r.start).level-1), backlog: max(0, t.unprefilled.at(r.start).level-r.prompt)}
		if r.end > r.first {
			loads[i].beside = max(0, (t.decoding.at(r.end).area-t.decoding.at(r.first).area)/(r.end-r.first)-1)
			loads[i].prefilled = (t.prefilled.at(r.end).level - t.prefilled.at(r.first).level) / max(1, r.answer-1)
		}
	}
	return loads
}

// steps is a step function of time, with its integral.
type steps []step

type step struct{ at, level, area float64 }

// accumulate turns changes of level, in any order, into levels.
func (s steps) accumulate() {
	slices.SortFunc(s, func(a, b step) int { return cmp.Compare(a.at, b.at) })
	for i := 1; i < len(s); i++ {
		last := s[i-1]
		s[i].level, s[i].area = last.level+s[i].level, last.area+last.level*(s[i].at-last.at)
	}
}

// at includes the changes at t.
func (s steps) at(t float64) step {
	i := sort.Search(len(s), func(i int) bool { return s[i].at > t })
	if i == 0 {
		return step{}
	}
	last := s[i-1]
	return step{t, last.level, last.area + last.level*(t-last.at)}
}
