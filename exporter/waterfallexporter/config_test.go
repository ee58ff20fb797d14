package waterfallexporter

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/phasetree/phasetree/internal/testing/testbed"
)

func TestConfig(t *testing.T) {
	_, err := testbed.LoadConfig(t, NewFactory(), "waterfall")
	require.NoError(t, err)
	_, err = testbed.LoadConfig(t, NewFactory(), "waterfall/bad")
	require.ErrorContains(t, err, "'wait' is 0s")
	require.ErrorContains(t, err, "'max_per_second' is 0")
}
