//go:build e2e

package engines

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

// call is one streamed request of a load.
type call struct {
	// after counts from the load's start.
	after time.Duration
	// prompt and output are in tokens. A chat template may add a few.
	prompt, output int
	// tenant goes in the trace state, if it is set.
	tenant string
	// timeout is when the client gives up, if it is set.
	timeout time.Duration
}

// every is a load of n calls at even intervals, whose prompts grow from the given size to twice that.
func every(interval time.Duration, n, prompt, output int) []call {
	calls := make([]call, n)
	for i := range calls {
		calls[i] = call{after: time.Duration(i) * interval, prompt: prompt + prompt*i/n, output: output}
	}
	return calls
}

// api makes the URL and the body of a call. Calls differ in their number.
type api func(c call, number int) (url string, body any)

// chat is OpenAI's chat API at an address.
func chat(address string) api {
	return func(c call, number int) (string, any) {
		return "http://" + address + "/v1/chat/completions", map[string]any{
			"model": model, "stream": true, "max_tokens": c.output, "ignore_eos": true,
			"messages": messages(c, number), "stream_options": map[string]bool{"include_usage": true},
		}
	}
}

func messages(c call, number int) []map[string]string {
	// Each letter is a token, and no two prompts share a prefix that could be cached.
	random, letters := rand.New(rand.NewPCG(uint64(number), 0)), make([]string, c.prompt)
	for i := range letters {
		letters[i] = string('a' + random.Int32N(26))
	}
	return []map[string]string{{"role": "user", "content": strings.Join(letters, " ")}}
}

// sent is a call that has been answered.
type sent struct {
	traceID string
	at      time.Time
	// abandoned says that the client gave up after the first token.
	abandoned bool
}

// send plays a load, each call in a trace of its own, and returns when all are answered.
func (l *lab) send(to api, calls ...call) []sent {
	answered, failures := make([]sent, len(calls)), make([]error, len(calls))
	var wg sync.WaitGroup
	for i, c := range calls {
		l.calls++
		url, body := to(c, l.calls)
		traceID := fmt.Sprintf("%032x", l.calls)
		wg.Go(func() {
			time.Sleep(c.after)
			answered[i] = sent{traceID: traceID, at: time.Now()}
			reply, err := l.post(c, url, body, traceID)
			if c.timeout > 0 && errors.Is(err, context.DeadlineExceeded) {
				answered[i].abandoned, err = len(reply) > 0, nil
			}
			failures[i] = err
		})
	}
	wg.Wait()
	require.NoError(l.t, errors.Join(failures...))
	return answered
}

func (l *lab) post(c call, url string, body any, traceID string) ([]byte, error) {
	text, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(l.t.Context(), http.MethodPost, url, bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("traceparent", "00-"+traceID+"-1111111111111111-01")
	if c.tenant != "" {
		request.Header.Set("tracestate", "tenant="+c.tenant)
	}
	response, err := (&http.Client{Timeout: c.timeout}).Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", response.Status, reply)
	}
	return reply, err
}

// request is a request span as the backend has it, with what really happened.
type request struct {
	testbed.Span
	// children are the spans that the collector has put under it.
	children []testbed.Span
	truth    truth
}

// requests waits until the backend has, for each call, a request span from the
// server with a phase whose span is called last.
func (l *lab) requests(calls []sent, server, last string) []request {
	l.t.Helper()
	requests := make([]request, len(calls))
	testbed.Until(l.t, func(c *assert.CollectT) {
		spans := testbed.Spans(l.backend.Traces.AllTraces()...)
		for i, call := range calls {
			requests[i] = requestIn(c, spans, call.traceID, server)
			require.Contains(c, requests[i].names(), last, "call %d", i)
		}
	})
	truths := l.truths(server)
	for i := range requests {
		id := requests[i].Attr(attr.RequestID)
		require.Contains(l.t, truths, id)
		requests[i].truth = truths[id]
		requests[i].truth["sent"] = calls[i].at
	}
	return requests
}

func requestIn(c *assert.CollectT, spans []testbed.Span, traceID, server string) request {
	var found []request
	var seen []string
	for _, span := range spans {
		if span.TraceID().String() != traceID || span.Attr(attr.Engine) == "" || isOurs(span.Scope) {
			continue
		}
		seen = append(seen, fmt.Sprint(span.Resource.Resource().Attributes().AsRaw()))
		if name, ok := span.Resource.Resource().Attributes().Get(attr.Instance); ok && name.Str() == server {
			found = append(found, request{Span: span})
		}
	}
	require.Len(c, found, 1, "request spans of %s in trace %s, among %v", server, traceID, seen)
	r := found[0]
	for _, span := range spans {
		if isOurs(span.Scope) && span.ParentSpanID() == r.SpanID() {
			r.children = append(r.children, span)
		}
	}
	return r
}

func isOurs(scope ptrace.ScopeSpans) bool { return scope.Scope().Name() == attr.Scope }

// names lists the names of the request's phase spans.
func (r request) names() []string {
	var names []string
	for _, span := range r.children {
		if span.Attr(attr.Phase) != "" {
			names = append(names, span.Name())
		}
	}
	return names
}

// length is that of a phase span, or 0 if the request has none of that name.
func (r request) length(name string) time.Duration {
	for _, span := range r.children {
		if span.Name() == name {
			return span.EndTimestamp().AsTime().Sub(span.StartTimestamp().AsTime())
		}
	}
	return 0
}
