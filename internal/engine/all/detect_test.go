package all

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDetectProxied(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Server", "llama.cpp")
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer server.Close()
	address, err := url.Parse(server.URL)
	require.NoError(t, err)

	found, err := DetectProxied(t.Context(), server.Client(), address)
	require.NoError(t, err)
	assert.Same(t, ByName("llama_cpp"), found, "even a refusal names it")

	server.Close()
	_, err = DetectProxied(t.Context(), server.Client(), address)
	require.ErrorContains(t, err, address.Host)
}
