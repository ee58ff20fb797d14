package proxy

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/engine/all"
)

// maxProbeBody is enough to reach the first entry of a model list.
const maxProbeBody = 16 << 10

// Engines lists the engines whose replies the proxy reads.
var Engines = slices.DeleteFunc(slices.Clone(all.All), func(e *engine.Engine) bool { return e.Replies == nil })

// Detect asks a server which of the engines it is, with one GET for each path
// that their probes name. The result is nil if it is none of them.
func Detect(ctx context.Context, client *http.Client, server *url.URL, engines []*engine.Engine) (*engine.Engine, error) {
	bodies := map[string][]byte{}
	for _, e := range engines {
		probe := e.Setup.Probe
		if probe.Body == nil {
			continue
		}
		if _, asked := bodies[probe.Path]; !asked {
			header, body, err := get(ctx, client, server.ResolveReference(&url.URL{Path: probe.Path}))
			if err != nil {
				return nil, fmt.Errorf("detecting the engine at %s: %w", server.Host, err)
			}
			if named := byServerHeader(header, engines); named != nil {
				return named, nil
			}
			bodies[probe.Path] = body
		}
		if probe.Body.Match(bodies[probe.Path]) {
			return e, nil
		}
	}
	return nil, nil
}

// byServerHeader finds the engine that a reply's header names; nil if there is none.
func byServerHeader(header http.Header, engines []*engine.Engine) *engine.Engine {
	server := header.Get("Server")
	for _, e := range engines {
		if server != "" && e.Setup.Probe.Server == server {
			return e
		}
	}
	return nil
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
