package workload

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/phasetree/phasetree/internal/engine/all"
)

// Engines' own tests use this package, so only its test can import their list.
func TestEachShapeIsKnownAsItsEngine(t *testing.T) {
	assert.ElementsMatch(t, Engines, slices.Collect(maps.Keys(shapes)))
	for _, name := range Engines {
		td := Spec{Engine: name, First: 1, Requests: 1, Tokens: 2}.Batches(100)[0]
		e := all.Of(td.ResourceSpans().At(0))
		require.NotNil(t, e, name)
		assert.Equal(t, name, e.Name)
	}
}
