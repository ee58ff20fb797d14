package phase

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/collector/pdata/pcommon"
)

func TestLatencies(t *testing.T) {
	const s = time.Second
	at := func(kind Kind, from, to time.Duration) Phase {
		return Phase{Kind: kind, Interval: Interval{pcommon.Timestamp(s + from), pcommon.Timestamp(s + to)}}
	}
	with := func(p Phase, change func(*Phase)) Phase { change(&p); return p }
	queue, prefill, decode, eleven := at(Queue, 0, s), at(Prefill, s, 2*s), at(Decode, 2*s, 7*s), CountOf(11)
	for name, c := range map[string]struct {
		Request
		ttft, tpot time.Duration
	}{
		"usual":                     {Request{OutputTokens: eleven, Phases: []Phase{queue, prefill, decode}}, 2 * s, s / 2},
		"a pause before decoding":   {Request{OutputTokens: eleven, Phases: []Phase{prefill, at(Decode, 4*s, 7*s)}}, 2 * s, s / 2},
		"tokens not counted":        {Request{Phases: []Phase{prefill, decode}}, 2 * s, 0},
		"a prefill leg":             {Request{Role: RolePrefill, OutputTokens: CountOf(1), Phases: []Phase{prefill, at(KVTransfer, 2*s, 3*s)}}, 2 * s, 0},
		"a leg that gets a token":   {Request{Role: RoleDecode, OutputTokens: eleven, Phases: []Phase{at(KVWait, 0, 2*s), decode}}, 2 * s, s / 2},
		"a leg that computes it":    {Request{Role: RoleDecode, ToFirstToken: 3 * s, OutputTokens: eleven, Phases: []Phase{decode}}, 3 * s, 4 * s / 10},
		"a leg that does not say":   {Request{Role: RoleDecode, OutputTokens: eleven, Phases: []Phase{at(KVTransfer, 0, 2*s), decode}}, 0, 0},
		"an embedding":              {Request{Phases: []Phase{queue, prefill}}, 0, 0},
		"no output":                 {Request{ToFirstToken: s, OutputTokens: CountOf(0)}, 0, 0},
		"prefill and decode in one": {Request{OutputTokens: eleven, Phases: []Phase{at(Inference, 0, 7*s)}}, 0, 0},
		"aborted in its prefill":    {Request{Ending: Aborted, Phases: []Phase{with(prefill, func(p *Phase) { p.Ending = Aborted })}}, 0, 0},
		"aborted in its decode":     {Request{Ending: Aborted, OutputTokens: eleven, Phases: []Phase{prefill, decode}}, 2 * s, 0},
		"two generations":           {Request{OutputTokens: eleven, Phases: []Phase{prefill, decode, with(decode, func(p *Phase) { p.Sequence = 1 })}}, 2 * s, 0},
	} {
		c.Interval = at(Load, 0, 8*s).Interval
		ttft, known := c.TTFT()
		assert.InDelta(t, c.ttft, ttft, float64(Gap), name)
		assert.Equal(t, c.ttft > 0, known, name)
		tpot, known := c.TPOT()
		assert.InDelta(t, c.tpot, tpot, float64(Gap), name)
		assert.Equal(t, c.tpot > 0, known, name)
	}
}
