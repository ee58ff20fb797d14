package whole

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

func ms(n int) pcommon.Timestamp {
	return pcommon.Timestamp(time.Hour + time.Duration(n)*time.Millisecond)
}

// served has its first token after 100 ms, and ten more 10 ms apart.
func served(server string, start int) *spanio.Request {
	r := &spanio.Request{Pair: 7}
	r.Interval, r.OutputTokens, r.Server.Name = phase.Interval{Start: ms(start), End: ms(start + 200)}, phase.CountOf(11), server
	r.Add(phase.Prefill, phase.Measured, ms(start), ms(start+100))
	r.Add(phase.Decode, phase.Measured, ms(start+100), ms(start+200))
	return r
}

func TestJudge(t *testing.T) {
	easy, hard := Objectives{time.Second, time.Second}, Objectives{time.Millisecond, time.Millisecond}
	leftInTheQueue := func(r *spanio.Request) {
		r.Phases, r.OutputTokens, r.Ending = nil, phase.Count{}, phase.Aborted
		r.Add(phase.Queue, phase.Measured, r.Start, r.End)
		r.EndIn(phase.Queue, phase.Aborted)
	}
	for name, c := range map[string]struct {
		Objectives
		change func(*spanio.Request)
		want   Results
	}{
		"in time":                {easy, nil, Results{Met, Met, Met}},
		"late":                   {hard, nil, Results{Missed, Missed, Missed}},
		"one objective":          {Objectives{TPOT: time.Second}, nil, Results{Untold, Met, Met}},
		"no objective":           {Objectives{}, func(r *spanio.Request) { r.Error = "500" }, Results{}},
		"one token":              {easy, func(r *spanio.Request) { r.OutputTokens = phase.CountOf(1) }, Results{Met, Untold, Met}},
		"tokens not counted":     {easy, func(r *spanio.Request) { r.OutputTokens = phase.Count{} }, Results{Met, Untold, Untold}},
		"no phases":              {easy, func(r *spanio.Request) { r.Phases = nil }, Results{}},
		"refused":                {easy, func(r *spanio.Request) { r.Phases, r.Error = nil, "429" }, Results{All: Missed}},
		"stopped by its reader":  {easy, func(r *spanio.Request) { r.Ending = phase.Aborted }, Results{TTFT: Met}},
		"given up in time":       {easy, leftInTheQueue, Results{}},
		"given up, already late": {hard, leftInTheQueue, Results{Missed, Untold, Missed}},
	} {
		r := served("a", 0)
		if c.change != nil {
			c.change(r)
		}
		assert.Equal(t, c.want, c.Judge(Request{Request: r}), name)
	}
}

func TestAreLegs(t *testing.T) {
	for name, c := range map[string]struct {
		change func(prefill, decode *spanio.Request)
		want   bool
	}{
		"on two servers":       {func(_, _ *spanio.Request) {}, true},
		"on one server":        {func(p, d *spanio.Request) { d.Server = p.Server }, false},
		"with no identity":     {func(p, _ *spanio.Request) { p.Server.Name = "" }, false},
		"with only roles":      {func(p, d *spanio.Request) { p.Server.Name, p.Role, d.Role = "", phase.RolePrefill, phase.RoleDecode }, true},
		"another id":           {func(_, d *spanio.Request) { d.Pair++ }, false},
		"a whole answer twice": {func(p, d *spanio.Request) { p.OutputTokens = d.OutputTokens }, false},
		"one token twice":      {func(p, d *spanio.Request) { d.OutputTokens = p.OutputTokens }, false},
		"an hour apart":        {func(_, d *spanio.Request) { *d = *served("b", 3_600_000) }, false},
		"clocks far apart":     {func(_, d *spanio.Request) { *d = *served("b", -5000) }, false},
	} {
		prefill, decode := served("a", 0), served("b", 210)
		prefill.OutputTokens = phase.CountOf(1)
		c.change(prefill, decode)
		assert.Equal(t, c.want, AreLegs(prefill, decode), name)
	}
}
