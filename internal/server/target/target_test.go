package target

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseEndpoint(t *testing.T) {
	for endpoint, want := range map[string][2]string{
		"localhost:8000":              {"http://localhost:8000", "localhost:8000"},
		"http://host:8000/v1/\r":      {"http://host:8000", "host:8000"},
		"https://host/":               {"https://host", "host:443"},
		"http://[::1]/metrics?model=": {"http://[::1]/metrics?model=", "[::1]:80"},
	} {
		address, err := ParseEndpoint(endpoint)
		require.NoError(t, err)
		assert.Equal(t, want, [2]string{address.String(), (&Target{URL: address}).Instance()})
	}
	for _, endpoint := range []string{"", ":8000", "grpc://host:1", "http://user:secret@host:port"} {
		_, err := ParseEndpoint(endpoint)
		require.Error(t, err, endpoint)
		assert.NotContains(t, err.Error(), "secret")
	}
}

func TestAnotherReplicaTakesOnlyItsShare(t *testing.T) {
	shares := make([]int, 4)
	for i := range 2000 {
		pod := Target{Pod: Pod{Namespace: "llm", Name: fmt.Sprint("vllm-", i)}}
		owner := pod.Owner(4)
		shares[owner]++
		assert.Contains(t, []int{pod.Owner(3), 3}, owner)
	}
	assert.InDeltaSlice(t, []int{500, 500, 500, 500}, shares, 60)
}
