package ollama_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/engine/ollama"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
	"github.com/phasetree/phasetree/internal/server/history"
	"github.com/phasetree/phasetree/internal/trace/causes"
)

// served is a call that real Ollama 0.24.0 answered through the proxy, with its
// instants in milliseconds. One on /v1 has no queue, so it is scheduled at 0.
type served struct {
	input, output                           int64
	queued, scheduled, firstToken, finished pcommon.Timestamp
}

// causesOf gives "call: cause slots" for each cause, counting the calls from 0.
func causesOf(calls ...served) (found []string) {
	var runs history.Runs
	for i, c := range calls {
		at := func(ms pcommon.Timestamp) pcommon.Timestamp { return 1e18 + ms*1e6 }
		r := phase.Request{Interval: phase.Interval{Start: at(c.queued), End: at(c.finished)}, InputTokens: phase.CountOf(c.input), OutputTokens: phase.CountOf(c.output)}
		if c.scheduled == 0 {
			r.Add(phase.Prefill, phase.Estimated, at(c.queued), at(c.firstToken))
		} else {
			r.Add(phase.Queue, phase.Estimated, at(c.queued), at(c.scheduled))
			r.Add(phase.Prefill, phase.Derived, at(c.scheduled), at(c.firstToken))
		}
		r.Add(phase.Decode, phase.Derived, at(c.firstToken), at(c.finished))
		run, _ := history.RunOf(spanio.Key{Span: pcommon.SpanID{byte(i)}}, &r)
		runs = append(runs, run)
	}
	causes.Explain(&ollama.Engine, runs, nil, func(run *history.Run, v causes.Verdict) {
		for _, c := range v.Causes {
			found = append(found, fmt.Sprintf("%d: %s %d", run.Key.Span[0], c.Kind, c.Slots))
		}
	})
	return found
}

func TestOneWaitShowsTheSlotLimit(t *testing.T) {
	assert.Equal(t, []string{"1: slots_full 1"}, causesOf(served{17, 114, 7320, 7329, 7341, 7947}, served{33, 228, 7360, 7957, 7982, 9338}))
	// On a busy CPU, the slot took 27 ms to change hands.
	assert.Contains(t, causesOf(
		served{17, 95, 5720, 5729, 5754, 6199},
		served{17, 71, 22410, 22421, 22475, 24267}, served{33, 142, 22486, 22523, 22844, 25977}, served{49, 95, 22501, 22523, 22843, 24867},
		served{65, 166, 22533, 22909, 23004, 27004}, served{17, 118, 22582, 24294, 24338, 27676},
	), "5: slots_full 4")
}

func TestAWaitForAnothersPrefillShowsNoSlotLimit(t *testing.T) {
	assert.ElementsMatch(t, []string{"1: other_prefills 0", "2: other_prefills 0", "4: other_prefills 0", "4: other_prefills 0", "4: other_prefills 0"}, causesOf(
		served{17, 95, 5720, 5729, 5754, 6199},
		served{17, 190, 8647, 8651, 8665, 13718}, served{17, 190, 8755, 8769, 8793, 13800},
		served{1661, 2, 9154, 9187, 12631, 12649}, served{17, 47, 9549, 10628, 12219, 13127},
	))
}

func TestAWaitHiddenInAPrefillIsNoLongPrompt(t *testing.T) {
	assert.Empty(t, causesOf(
		served{17, 152, 1283, 0, 1317, 2260}, served{25, 152, 1287, 0, 2318, 3515},
		served{17, 152, 3522, 0, 3558, 4389}, served{29, 152, 3522, 0, 4420, 5322}, served{21, 152, 3522, 0, 5349, 6402}, served{25, 152, 3524, 0, 6429, 7315},
	))
}
