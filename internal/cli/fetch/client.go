package fetch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v7"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/base/endpoint"
	"github.com/phasetree/phasetree/internal/cli/recording"
	"github.com/phasetree/phasetree/internal/view/terminal"
)

const (
	// maxAnswer counts bytes after decompression.
	maxAnswer = 64 << 20
	// A search of Tempo's object storage can take most of a minute.
	callTimeout = 2 * time.Minute
	maxTries    = 5
	// parallelCalls is gentle on a backend that others use too.
	parallelCalls = 8
)

var (
	errTooLarge = fmt.Errorf("an answer is over %d MiB", maxAnswer>>20)
	errNotJSON  = errors.New("an answer is not what its API gives; if a login page stands before it, add a key with --header")
)

// statusError is an answer other than 200.
type statusError struct {
	code int
	// text has had its keys hidden.
	text string
}

func (e statusError) Error() string {
	message := fmt.Sprintf("it answered %d %s", e.code, http.StatusText(e.code))
	switch {
	case e.code/100 == 3:
		return message + ", and redirects are not followed; give the final URL, or add a key with --header if it leads to a login page"
	case e.code == http.StatusUnauthorized || e.code == http.StatusForbidden:
		return message + e.text + `; give a key with --header Authorization="Bearer KEY", and Tempo's tenant with --header X-Scope-OrgID=NAME`
	default:
		return message + e.text
	}
}

func hasStatus(err error, code int) bool {
	status, ok := errors.AsType[statusError](err)
	return ok && status.code == code
}

// client calls one backend's API.
type client struct {
	base    *url.URL
	headers http.Header
	http    http.Client
}

func newClient(base *url.URL, headers http.Header) *client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = parallelCalls
	return &client{base, headers, http.Client{
		Transport: transport,
		Timeout:   callTimeout,
		// Go would carry every header but Authorization and Cookie to another host.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// hide makes the words of a server or a library safe to print.
func (c *client) hide(message string) string {
	return terminal.Path(endpoint.Hide(strings.TrimSpace(message), c.base, c.headers))
}

// get tries again while the backend is busy.
func (c *client) get(ctx context.Context, path string, query url.Values) ([]byte, error) {
	u, all := *c.base, c.base.Query()
	maps.Copy(all, query)
	u.Path, u.RawQuery = u.Path+path, all.Encode()
	var last error
	body, err := backoff.Retry(ctx, func() (body []byte, err error) {
		body, last = c.getOnce(ctx, &u)
		if last == nil || hasStatus(last, http.StatusTooManyRequests) || hasStatus(last, http.StatusBadGateway) || hasStatus(last, http.StatusServiceUnavailable) {
			return body, last
		}
		return nil, backoff.Permanent(last)
	}, backoff.WithMaxTries(maxTries))
	if err != nil {
		return nil, last
	}
	return body, nil
}

func (c *client) getOnce(ctx context.Context, u *url.URL) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), http.NoBody)
	if err != nil {
		return nil, c.failure(err)
	}
	request.Header, request.Host = c.headers.Clone(), c.headers.Get("Host")
	request.Header.Set("Accept", "application/json")
	response, err := c.http.Do(request)
	if err != nil {
		return nil, c.failure(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer+1))
	switch {
	case response.StatusCode != http.StatusOK:
		status := statusError{code: response.StatusCode}
		if text := c.hide(string(body)); text != "" && text[0] != '<' {
			status.text = " (" + text + ")"
		}
		return nil, status
	case err != nil:
		return nil, c.failure(err)
	case len(body) > maxAnswer:
		return nil, errTooLarge
	}
	return body, nil
}

// failure drops the URL that net/http puts in its errors.
func (c *client) failure(err error) error {
	if call, ok := errors.AsType[*url.Error](err); ok {
		err = call.Err
	}
	return fmt.Errorf("%s; check that it is up, and that this is the address of its query API", c.hide(err.Error()))
}

// decode reads the spans in an answer, as if it had been saved to a file.
func (c *client) decode(ctx context.Context, body []byte) (ptrace.Traces, error) {
	traces := ptrace.NewTraces()
	if !bytes.HasPrefix(bytes.TrimSpace(body), []byte("{")) {
		return traces, errNotJSON
	}
	var fault error
	reader := recording.Reader{
		Take: func(doc recording.Document) error {
			if doc.Kind == recording.Traces {
				doc.Traces.ResourceSpans().MoveAndAppendTo(traces.ResourceSpans())
			}
			return nil
		},
		Fault: func(f recording.Fault) { fault = fmt.Errorf("an answer cannot be read: %s", c.hide(f.Err.Error())) },
	}
	err := reader.Read(ctx, "", bytes.NewReader(body))
	return traces, errors.Join(err, fault)
}
