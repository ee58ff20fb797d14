package proxy

import (
	"context"
	"errors"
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

// ErrUnauthorized means that a server keeps what would name it behind a key.
var ErrUnauthorized = errors.New("the server wants an API key")

// Detect asks a server which of the engines it is, with one GET for each path
// that their probes name. The result is nil if it is none of them.
func Detect(ctx context.Context, client *http.Client, server *url.URL, engines []*engine.Engine) (*engine.Engine, error) {
	bodies := map[string][]byte{}
	var refusal error
	for _, e := range engines {
		probe := e.Setup.Probe
		if probe.Body == nil {
			continue
		}
		if _, asked := bodies[probe.Path]; !asked {
			page, err := Get(ctx, client, server, probe.Path)
			if err != nil {
				return nil, fmt.Errorf("detecting the engine at %s: %w", server.Host, err)
			}
			if named := byServerHeader(page.Header, engines); named != nil {
				return named, nil
			}
			if page.Status == http.StatusUnauthorized {
				refusal = ErrUnauthorized
			}
			bodies[probe.Path] = page.Body
		}
		if probe.Body.Match(bodies[probe.Path]) {
			return e, nil
		}
	}
	return nil, refusal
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

// Page is a server's answer to a GET. Body holds only its start.
type Page struct {
	Status int
	Header http.Header
	Body   []byte
}

// Get asks a server for a path.
func Get(ctx context.Context, client *http.Client, server *url.URL, path string) (Page, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, server.ResolveReference(&url.URL{Path: path}).String(), http.NoBody)
	if err != nil {
		return Page{}, err
	}
	response, err := client.Do(request)
	if err != nil {
		return Page{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxProbeBody))
	return Page{response.StatusCode, response.Header, body}, err
}
