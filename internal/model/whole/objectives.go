package whole

import (
	"time"

	"github.com/phasetree/phasetree/internal/model/metric"
)

// Objectives are the longest TTFT and TPOT that are acceptable; zero for none.
type Objectives struct{ TTFT, TPOT time.Duration }

// Result is how a request did against an objective. Greater is worse.
type Result uint8

// The results.
const (
	Untold Result = iota // there is no objective, or the request does not show
	Met
	Missed
)

// Results are a request's against each objective, and against all together.
type Results struct{ TTFT, TPOT, All Result }

// Judge counts a failure or a refusal as a miss. A request that its client gave
// up misses only if it was late by then: people also stop answers that they have read enough of.
func (o Objectives) Judge(r Request) (results Results) {
	if o == (Objectives{}) {
		return results
	}
	against := func(objective, took time.Duration, known bool) Result {
		switch {
		case objective == 0 || !known:
			return Untold
		case took > objective:
			return Missed
		default:
			return Met
		}
	}
	outcome := r.Outcome()
	ttft, hasTTFT := r.TTFT()
	tpot, hasTPOT := r.TPOT()
	if !hasTTFT && outcome == metric.OutcomeAborted && r.hadNoToken() && r.Duration() > o.TTFT {
		ttft, hasTTFT = r.Duration(), true
	}
	results.TTFT, results.TPOT = against(o.TTFT, ttft, hasTTFT), against(o.TPOT, tpot, hasTPOT)
	oneToken := r.OutputTokens.Known && r.OutputTokens.Value < 2
	switch {
	case results.TTFT == Missed, results.TPOT == Missed, outcome == metric.OutcomeError, outcome == metric.OutcomeRejected:
		results.All = Missed
	case outcome == metric.OutcomeSuccess && (o.TTFT == 0 || hasTTFT) && (o.TPOT == 0 || hasTPOT || oneToken):
		results.All = Met
	}
	return results
}
