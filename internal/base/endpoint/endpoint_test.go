package endpoint

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNoKeyIsShown(t *testing.T) {
	for address, want := range map[string]string{
		"host:8000":                           "http://host:8000",
		"https://KEY@host/metrics":            "https://host/metrics",
		"user:KEY%2FKEY@[::1]:80":             "http://[::1]:80",
		"http://host/metrics?key=KEY@KEY#KEY": "http://host/metrics",
	} {
		u, err := Parse(" " + address)
		require.NoError(t, err, address)
		assert.Equal(t, want, Redact(u))
	}
	for _, address := range []string{"", "ftp://KEY@host", "http://KEY@", "user:KEY/1@host", "KEY/1@host", "KEY?1@host", "KEY#1@host"} {
		_, err := Parse(" " + address)
		require.Error(t, err, address)
		assert.NotContains(t, err.Error(), "KEY")
	}
}
