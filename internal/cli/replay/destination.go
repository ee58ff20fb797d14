package replay

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/phasetree/phasetree/internal/base/endpoint"
	"github.com/phasetree/phasetree/internal/view/terminal"
)

// Destination says where to send, in the words of the command line.
type Destination struct {
	// Endpoint is host:port or a URL.
	Endpoint string
	// Protocol is grpc or http; empty to go by the endpoint.
	Protocol string
	// Headers are each name=value.
	Headers []string
	// Timeout is how long the server may take over one export.
	Timeout time.Duration
}

// target is a Destination that has been checked.
type target struct {
	url     *url.URL
	grpc    bool
	headers http.Header
	timeout time.Duration
}

// resolve goes by the standard ports, and else takes a URL for HTTP. Its errors
// quote neither the endpoint nor a header, which may hold keys.
func (d Destination) resolve() (*target, error) {
	bare := !strings.Contains(d.Endpoint, "://")
	address, err := endpoint.Parse(d.Endpoint)
	if err != nil {
		return nil, errors.New("--to must be like localhost:4317 for gRPC, or http://localhost:4318 for HTTP")
	}
	if d.Timeout <= 0 {
		return nil, fmt.Errorf("--timeout is %v; it must be above 0s", d.Timeout)
	}
	t := &target{url: address, timeout: d.Timeout}
	switch d.Protocol {
	case "":
		t.grpc = address.Path == "" && bare && address.Port() != "4318" || address.Port() == "4317"
	case "grpc", "http":
		t.grpc = d.Protocol == "grpc"
	default:
		return nil, fmt.Errorf("--protocol is %q; it must be grpc or http", d.Protocol)
	}
	t.headers, err = endpoint.ParseHeaders(d.Headers)
	return t, err
}

// redact makes a server's or a library's message safe to print.
func (t *target) redact(message string) string {
	return terminal.Path(endpoint.Hide(message, t.url, t.headers))
}
