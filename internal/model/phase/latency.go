package phase

import (
	"slices"
	"time"
)

// TTFT is the time from the request's start to its first token, if that is
// known. For a leg it is the leg's own, without what its partner took before it.
func (r *Request) TTFT() (time.Duration, bool) {
	if r.OutputTokens == CountOf(0) {
		return 0, false
	}
	if r.ToFirstToken > 0 {
		return r.ToFirstToken, true
	}
	var prefill *Phase
	var hadToken bool
	for i := range r.Phases {
		switch p := &r.Phases[i]; {
		case p.Sequence > 0:
		case p.Kind == Prefill && p.Ending == Completed:
			prefill = p
		case p.Kind == KVWait:
			hadToken = true // The prefill leg's token comes with the cache.
		case p.Kind != Decode:
		case prefill != nil:
			// The decode may start later, if the engine runs other prefills first.
			return Between(r.Start, min(After(prefill.End, Gap), p.Start)), true
		default:
			// Any other decode leg starts to decode before it has a token.
			if hadToken || r.Role != RoleDecode {
				return Between(r.Start, p.Start), true
			}
			return 0, false
		}
	}
	// A prefill alone may also be an embedding's, or one that was cut short.
	if prefill == nil || r.OutputTokens.Value == 0 {
		return 0, false
	}
	return Between(r.Start, prefill.End), true
}

// TPOT is the mean time for each output token after the first, if there were
// two or more. It is unknown where the count may not be that of the decode: if
// the request was cut short, or ran several generations.
func (r *Request) TPOT() (time.Duration, bool) {
	if r.PerToken > 0 {
		return r.PerToken, true
	}
	decode := r.Last()
	if r.OutputTokens.Value < 2 || r.Ending != Completed || decode == nil || decode.Kind != Decode || decode.Timing == Estimated ||
		slices.ContainsFunc(r.Phases, func(p Phase) bool { return p.Sequence > 0 }) {
		return 0, false
	}
	ttft, ok := r.TTFT()
	if rest := Between(r.Start, decode.End) - ttft; ok && rest > 0 {
		return rest / time.Duration(r.OutputTokens.Value-1), true
	}
	return 0, false
}
