package causes

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestASlowSpellAtTheHeaviestLoadIsNotTheCostOfItsBatch(t *testing.T) {
	// Each doubling of context doubles what it adds to a step of 10 ms.
	p := Profile{usual: [loads]float64{0: 0.010, 4: 0.011, 6: 0.012, 8: 0.014}}
	assert.InDelta(t, 0.004, p.batchCost(8), 1e-9)

	p.usual[8] = 0.030
	assert.InDelta(t, 0.005, p.batchCost(8), 1e-9)
}
