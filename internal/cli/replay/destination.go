package replay

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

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
	t := &target{url: address, headers: http.Header{}, timeout: d.Timeout}
	switch d.Protocol {
	case "":
		t.grpc = address.Path == "" && bare && address.Port() != "4318" || address.Port() == "4317"
	case "grpc", "http":
		t.grpc = d.Protocol == "grpc"
	default:
		return nil, fmt.Errorf("--protocol is %q; it must be grpc or http", d.Protocol)
	}
	for i, header := range d.Headers {
		name, value, ok := strings.Cut(header, "=")
		if !ok || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, fmt.Errorf("--header number %d must be NAME=VALUE, on one line", i+1)
		}
		t.headers.Add(name, strings.TrimSpace(value))
	}
	return t, nil
}

// redact makes a server's or a library's message safe to print. Servers repeat
// the key that they refuse.
func (t *target) redact(message string) string {
	password, _ := t.url.User.Password()
	secrets := []string{t.url.User.Username(), password, t.url.RawQuery}
	for _, values := range []map[string][]string{t.headers, t.url.Query()} {
		for _, list := range values {
			for _, value := range list {
				secrets = append(secrets, value, value[strings.LastIndexByte(value, ' ')+1:])
			}
		}
	}
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for _, secret := range secrets {
		// Hiding a tenant called "1" would only garble the message.
		if len(secret) >= 4 {
			message = strings.ReplaceAll(message, secret, "[hidden]")
		}
	}
	return terminal.Path(message[:min(len(message), 500)])
}
