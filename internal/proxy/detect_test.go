package proxy

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/phasetree/phasetree/internal/engine/all"
)

func TestDetect(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Server", "llama.cpp")
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer server.Close()
	address, err := url.Parse(server.URL)
	require.NoError(t, err)

	found, err := Detect(t.Context(), server.Client(), address, all.All)
	require.NoError(t, err)
	assert.Same(t, all.ByName("llama_cpp"), found, "even a refusal names it")

	server.Close()
	_, err = Detect(t.Context(), server.Client(), address, all.All)
	require.ErrorContains(t, err, address.Host)
}
