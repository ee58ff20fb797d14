package causes_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/phasetree/phasetree/internal/model/phase"
)

func TestAPrefillLegIsNeverSaidToHaveWaitedForASlot(t *testing.T) {
	for _, prefillLeg := range []bool{false, true} {
		all := recordings(t)
		for _, rec := range all {
			for _, s := range rec.scenarios {
				for i := range s.runs {
					s.runs[i].PrefillLeg = prefillLeg
				}
			}
		}
		slots := mode{slowdown: 1, readEvery: 3}.play(all)[phase.Queue.String()+"/slots"]
		assert.Equal(t, !prefillLeg, slots.said > 0)
	}
}
