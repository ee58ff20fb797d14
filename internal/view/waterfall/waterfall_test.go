package waterfall

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
	"github.com/phasetree/phasetree/internal/model/whole"
)

func ms(n int) pcommon.Timestamp { return pcommon.Timestamp(time.Duration(1000+n) * time.Millisecond) }

func sample() whole.Request {
	r := &spanio.Request{Name: "llm_request"}
	r.Key.Trace = pcommon.TraceID{0xab}
	r.Request = phase.Request{Interval: phase.Interval{Start: ms(0), End: ms(3600)}, Engine: "vllm", Model: "llama", ID: "cmpl-1", InputTokens: phase.CountOf(7)}
	r.Add(phase.KVTransfer, phase.Estimated, ms(360), ms(1260))
	r.Add(phase.Queue, phase.Measured, ms(1260), ms(1262))
	r.Add(phase.Decode, phase.Derived, ms(1262), ms(3600))
	r.EndIn(phase.Decode, phase.Aborted)
	r.Server.Name = "pod-1"
	return whole.Request{Request: r}
}

func TestDraw(t *testing.T) {
	assert.Equal(t, `llm_request  vllm  llama  pod-1  3.60 s    ttft 1.26 s
│ trace ab000000000000000000000000000000  tokens 7 in
│ 1970-01-01T00:00:01.000Z  request cmpl-1
├ kv_transfer     ░░░░░░░░░                          ~900 ms  25%  estimated
├ queue                    ▏                         2.00 ms   0%
├ decode                   ███████████████████████    2.34 s  65%  aborted
└ unexplained                                         360 ms  10%

`, Style{}.Draw(sample()))
	assert.Contains(t, Style{Color: true}.Draw(sample()), "\x1b[35m░")
}

func TestDrawsADecodeLegsWaitsAndSaysWhatTheyMean(t *testing.T) {
	r := sample()
	r.Phases, r.ID, r.Error, r.Note = nil, "", "aborted", "the scheduler sent no more"
	r.Add(phase.KVWait, phase.Measured, ms(0), ms(1200))
	r.Add(phase.QueueOrTransfer, phase.Estimated, ms(1200), ms(2400))
	assert.Equal(t, `llm_request  vllm  llama  pod-1  3.60 s  aborted
│ trace ab000000000000000000000000000000  tokens 7 in
│ 1970-01-01T00:00:01.000Z
├ kv_wait           ██████████                        1.20 s  33%
├ queue_or_transfer           ░░░░░░░░░░             ~1.20 s  33%  estimated
└ unexplained                                         1.20 s  33%
  kv_wait holds the prefill leg's phases: do not add it to them
  queue_or_transfer: nothing shows whether it waited for a slot or the link
  the scheduler sent no more

`, Style{}.Draw(r))
}

func TestSaysThatAPlaceIsAGuess(t *testing.T) {
	r := sample()
	r.Phases[0].Unplaced = true
	assert.Contains(t, Style{}.Draw(r), "\n  kv_transfer: its place in the wait is a guess\n")
}

func TestSaysWhyThereAreNoPhases(t *testing.T) {
	r := sample()
	r.Phases, r.Note = nil, "the reply was not streamed"
	assert.Contains(t, Style{}.Draw(r), "└ no phases: the reply was not streamed\n")
}

func TestNamesFromOutsideStayText(t *testing.T) {
	const evil = "\x1b]0;owned\a\r\n\u009b2J\u202e"
	r := sample()
	r.Name, r.Model, r.ID, r.Server.Name, r.Note, r.Error = "x"+evil, evil, evil, evil, evil, evil
	drawn := Style{}.Draw(r)
	assert.False(t, strings.ContainsAny(drawn, "\x1b\a\r\u009b\u202e"))
	assert.Equal(t, strings.Count(Style{}.Draw(sample()), "\n")+1, strings.Count(drawn, "\n"))
}

func TestPhasesOutsideTheirRequestKeepTheColumns(t *testing.T) {
	r := sample()
	r.Interval = phase.Interval{Start: ms(1261), End: ms(1261)}
	for _, p := range r.Phases {
		assert.Len(t, []rune((&drawing{scale: r.Interval, width: 36}).bar(p)), 36)
	}
}

func TestDrawsCausesUnderTheirPhasesAndMarksAMiss(t *testing.T) {
	r := sample()
	r.Phases, r.OutputTokens = nil, phase.CountOf(101)
	r.Add(phase.Queue, phase.Derived, ms(600), ms(1500))
	r.Add(phase.Decode, phase.Derived, ms(1600), ms(3600))
	culprit := phase.Culprit{TraceID: pcommon.TraceID{0xcd}, SpanID: pcommon.SpanID{1}, InputTokens: 14210, Cost: 1100 * time.Millisecond}
	r.Causes = []phase.Cause{
		{Interval: r.Phases[1].Interval, Kind: phase.OtherPrefills, In: phase.Decode, Timing: phase.Estimated, Lost: 1400 * time.Millisecond, Culprit: culprit},
		{Interval: r.Phases[0].Interval, Kind: phase.SlotsFull, In: phase.Queue, Timing: phase.Estimated, Lost: 900 * time.Millisecond, Slots: 32},
		{Kind: phase.OtherPrefills, Outside: true, Timing: phase.Estimated, Lost: 500 * time.Millisecond},
	}
	style := Style{Objectives: whole.Objectives{TTFT: time.Second, TPOT: time.Second}, IDOf: func(spanio.Key) string { return "cmpl-7f3a" }}
	assert.Equal(t, `llm_request  vllm  llama  pod-1  3.60 s    ttft 1.60 s (missed)  tpot 20.0 ms
│ trace ab000000000000000000000000000000  tokens 7 in, 101 out
│ 1970-01-01T00:00:01.000Z  request cmpl-1
├ queue             █████████                         900 ms  25%
│   ~900 ms  all 32 slots were taken
├ decode                      ████████████████████    2.00 s  56%
│   ~1.40 s  stalled by other requests' prefills; 1.10 s by cmpl-7f3a (14,210 tokens in)
└ unexplained                                         700 ms  19%
    ~500 ms  stalled by other requests' prefills

`, style.Draw(r))
	assert.Contains(t, Style{}.Draw(r), "by trace cd000000000000000000000000000000 (")
}

func TestDrawsTwoLegsOnOneScale(t *testing.T) {
	r := sample()
	r.Start, r.Phases, r.ToFirstToken = ms(1800), nil, 1000*time.Millisecond
	r.Add(phase.KVTransfer, phase.Estimated, ms(1800), ms(2700))
	r.Add(phase.Decode, phase.Derived, ms(2700), ms(3600))
	r.PrefillLeg = &spanio.Request{Key: r.Key}
	r.PrefillLeg.Interval, r.PrefillLeg.Server.Name = phase.Interval{Start: ms(0), End: ms(900)}, "pod-0"
	r.PrefillLeg.Add(phase.Prefill, phase.Derived, ms(0), ms(900))
	assert.Equal(t, `llm_request  vllm  llama  both legs  3.60 s    ttft 2.80 s
│ trace ab000000000000000000000000000000  tokens 7 in
│ 1970-01-01T00:00:01.000Z  request cmpl-1
│ prefill leg  pod-0  900 ms
├ prefill     █████████                               900 ms  25%
│ decode leg  pod-1  1.80 s
├ kv_transfer                   ░░░░░░░░░            ~900 ms  25%  estimated
├ decode                                 █████████    900 ms  25%
└ unexplained                                         900 ms  25%

`, Style{}.Draw(r))
}
