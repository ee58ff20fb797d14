package compare

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// maxMoreFailures is the share of requests that may newly fail before the rest stop speaking for all.
const maxMoreFailures = 0.05

// ParseLimit reads a percentage, such as 10%, as a share.
func ParseLimit(text string) (float64, error) {
	number, ok := strings.CutSuffix(strings.TrimSpace(text), "%")
	percent, err := strconv.ParseFloat(number, 64)
	if !ok || err != nil || percent < 0 || math.IsNaN(percent) || math.IsInf(percent, 0) {
		return 0, errors.New("give a percentage, such as 10%")
	}
	return percent / 100, nil
}

// Gate fails if a measure is slower by more than a share. It also fails if
// most requests could not be judged, since a gate must not pass on no evidence.
func (r *Report) Gate(limit float64) error {
	var slower []string
	var judged, all int
	for _, g := range r.Groups {
		for _, row := range g.Measures {
			if row.Verdict == Slower && row.Difference.Value > limit*row.Like.Before {
				slower = append(slower, fmt.Sprintf("%s %s (%s)", row.Measure, row.changeText(), g.title()))
			}
		}
		all += g.After.Requests
		untold := func(row Row) bool {
			// Only a phase, or a TPOT that a few requests have, may go unjudged.
			return row.Verdict == CannotTell && (row.Measure == total.String() || row.Measure == ttft.String())
		}
		if !slices.ContainsFunc(g.Measures, untold) && !g.failsMore() {
			judged += g.After.Requests
		}
	}
	switch {
	case len(slower) > 0:
		return fmt.Errorf("slower by more than %.4g%%: %s", 100*limit, strings.Join(slower, ", "))
	case 2*judged <= all:
		return fmt.Errorf("cannot tell whether it is slower by more than %.4g%%; send both sides the same load, for longer, and see that it succeeds", 100*limit)
	default:
		return nil
	}
}

func (g *Group) failsMore() bool {
	share := func(t Traffic) float64 { return float64(t.Failed) / float64(max(1, t.Requests)) }
	return g.Before.Requests > 0 && share(g.After) > share(g.Before)+maxMoreFailures
}
