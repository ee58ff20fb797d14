package all

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/phasetree/phasetree/internal/engine"
)

// maxProbeBody is enough to reach the first entry of a model list.
const maxProbeBody = 16 << 10

// Proxied lists the engines whose phases come from the proxy.
func Proxied() []*engine.Engine {
	var proxied []*engine.Engine
	for _, e := range All {
		if e.Replies != nil {
			proxied = append(proxied, e)
		}
	}
	return proxied
}

// ByServerHeader finds the engine that signed a reply; nil if none did.
func ByServerHeader(header http.Header) *engine.Engine {
	server := header.Get("Server")
	for _, e := range All {
		if server != "" && e.Replies != nil && e.Replies.Server == server {
			return e
		}
	}
	return nil
}

// DetectProxied asks a server which of the Proxied engines it is, with at most
// one GET for each. The result is nil if it is none of them.
func DetectProxied(ctx context.Context, client *http.Client, server *url.URL) (*engine.Engine, error) {
	for _, e := range Proxied() {
		probe := e.Replies.Probe
		if probe == nil {
			continue
		}
		header, body, err := get(ctx, client, server.ResolveReference(&url.URL{Path: probe.Path}))
		if err != nil {
			return nil, fmt.Errorf("detecting the engine at %s: %w", server.Host, err)
		}
		if signer := ByServerHeader(header); signer != nil {
			return signer, nil
		}
		if probe.Body.Match(body) {
			return e, nil
		}
	}
	return nil, nil
}

func get(ctx context.Context, client *http.Client, page *url.URL) (http.Header, []byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, page.String(), http.NoBody)
	if err != nil {
		return nil, nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxProbeBody))
	return response.Header, body, err
}
