package explain

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSummaryMakesRoomForALongPhaseAndSaysWhatItMeans(t *testing.T) {
	f := Figures{Count: 2, P50: 1, P95: 2, P99: 2}
	report := Report{Groups: []Group{{Engine: "vllm", Role: "decode", Total: f, Phases: []PhaseGroup{{Phase: "queue_or_transfer", Figures: f, Estimated: 2}}}}}
	assert.Equal(t, `vllm  decode
  phase              requests       p50       p95       p99
  queue_or_transfer         2    1.00 s    2.00 s    2.00 s  estimated
  total                     2    1.00 s    2.00 s    2.00 s
  queue_or_transfer: nothing shows whether it waited for a slot or the link

`, report.Summary())
}
