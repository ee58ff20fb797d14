package noredirectextension

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/config/confighttp"
	"go.opentelemetry.io/collector/config/configmiddleware"

	"github.com/phasetree/phasetree/extension/noredirectextension/internal/metadata"
)

func TestOnlyARedirectWithinTheHostIsFollowed(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("another host was called") }))
	defer other.Close()
	routes := http.NewServeMux()
	routes.Handle("/away", http.RedirectHandler(other.URL, http.StatusTemporaryRedirect))
	routes.Handle("/get", http.RedirectHandler("/here", http.StatusFound))
	routes.Handle("/moved", http.RedirectHandler("/here", http.StatusPermanentRedirect))
	routes.HandleFunc("/here", func(http.ResponseWriter, *http.Request) {})
	server := httptest.NewServer(routes)
	defer server.Close()

	id, cfg := component.NewID(metadata.Type), confighttp.NewDefaultClientConfig()
	cfg.Compression, cfg.Middlewares = "gzip", []configmiddleware.Config{{ID: id}}
	client, err := cfg.ToClient(t.Context(), map[component.ID]component.Component{id: middleware{}}, componenttest.NewNopTelemetrySettings())
	require.NoError(t, err)
	for path, followed := range map[string]bool{"/away": false, "/get": false, "/moved": true} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL+path, strings.NewReader("data"))
		require.NoError(t, err)
		response, err := client.Do(request)
		if !followed {
			require.ErrorContains(t, err, "is not followed", path)
			continue
		}
		require.NoError(t, err)
		assert.Equal(t, http.StatusOK, response.StatusCode)
		require.NoError(t, response.Body.Close())
	}
}
