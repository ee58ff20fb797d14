// Package replytest sends recorded or constructed HTTP exchanges through the
// proxy, on a clock of its own.
package replytest

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/phasetree/phasetree/internal/engine/all"
	"github.com/phasetree/phasetree/internal/model/instance"
	"github.com/phasetree/phasetree/internal/proxy"
	"github.com/phasetree/phasetree/internal/proxy/report"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

// The content types of replies.
const (
	SSE    = "text/event-stream"
	NDJSON = "application/x-ndjson"
	Unary  = "application/json"
)

// OpenAI's chat endpoint, and two events of its streams.
const (
	Chat   = "/v1/chat/completions"
	Token  = `data: {"model":"m","choices":[{"index":0,"delta":{"content":"a"}}]}` + "\n\n"
	Finish = `data: {"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}` + "\n\n"
)

// Epoch is when a constructed exchange starts.
var Epoch = time.Date(2027, 1, 2, 0, 0, 0, 0, time.UTC)

// Chunk is a piece of a reply, with its time since the request was sent.
type Chunk struct {
	At   time.Duration `json:"t_ns"`
	Data string
}

// At is a chunk that comes after so many milliseconds.
func At(ms int, data string) Chunk { return Chunk{time.Duration(ms) * time.Millisecond, data} }

// Event frames data as an event of a stream.
func Event(data string) string { return "data: " + data + "\n\n" }

// Exchange is a line of an engine's testdata/replies.jsonl.
type Exchange struct {
	Name      string
	Start     int64 `json:"start_unix_ns"`
	Request   struct{ Path, Body string }
	Status    int
	Headers   [][2]string
	HeadersAt time.Duration `json:"headers_ns"`
	Chunks    []Chunk
	// End is "complete", "client_cancel" or "broken".
	End   string
	EndAt time.Duration `json:"end_ns"`

	// Engine is a value of phasetree.engine; empty for a server that is not known.
	Engine string `json:"-"`
	// Concurrent is set if another call was under way.
	Concurrent bool `json:"-"`
	// Pages are what the server answers to a GET, by path.
	Pages map[string]string `json:"-"`
}

// Recorded reads the exchanges of an engine. Its package's name is its own, less underscores.
func Recorded(tb testing.TB, engine string) []Exchange {
	tb.Helper()
	var exchanges []Exchange
	for _, line := range testbed.Lines(tb, strings.ReplaceAll(engine, "_", "")+"/replies.jsonl") {
		x := Exchange{Engine: engine}
		require.NoError(tb, json.Unmarshal(line, &x))
		exchanges = append(exchanges, x)
	}
	return exchanges
}

// Named finds one of the Recorded exchanges.
func Named(tb testing.TB, engine, name string) Exchange {
	tb.Helper()
	for _, x := range Recorded(tb, engine) {
		if x.Name == name {
			return x
		}
	}
	require.FailNow(tb, "no such exchange", name)
	return Exchange{}
}

// New constructs an exchange with status 200.
func New(engine, path, contentType string, chunks ...Chunk) Exchange {
	x := Exchange{Engine: engine, Status: http.StatusOK, Headers: [][2]string{{"Content-Type", contentType}}, Chunks: chunks, EndAt: chunks[len(chunks)-1].At}
	x.Request.Path, x.Request.Body = path, `{"model":"m"}`
	return x
}

// With is a changed copy.
func (x Exchange) With(change func(*Exchange)) Exchange {
	change(&x)
	return x
}

// Asking is a copy with another request body.
func (x Exchange) Asking(body string) Exchange {
	x.Request.Body = body
	return x
}

// Concurrently is a copy that came while another call was under way.
func (x Exchange) Concurrently() Exchange {
	x.Concurrent = true
	return x
}

func (x Exchange) body() string {
	var body strings.Builder
	for _, c := range x.Chunks {
		body.WriteString(c.Data)
	}
	return body.String()
}

// player is an engine that moves a clock in place of waiting.
type player struct {
	Exchange
	piece   int
	elapsed time.Duration
	cancel  context.CancelFunc
	next    int
	rest    string
}

func (p *player) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Body != nil {
		_, _ = io.Copy(io.Discard, r.Body)
	}
	if p.Status == 0 {
		return nil, p.end()
	}
	header := http.Header{}
	for _, h := range p.Headers {
		header.Add(h[0], h[1])
	}
	p.elapsed = p.HeadersAt
	return &http.Response{StatusCode: p.Status, Header: header, Body: io.NopCloser(p), Request: r}, nil
}

func (p *player) Read(buf []byte) (int, error) {
	if p.rest == "" {
		if p.next == len(p.Chunks) {
			return 0, p.end()
		}
		p.elapsed, p.rest = p.Chunks[p.next].At, p.Chunks[p.next].Data
		p.next++
	}
	n := copy(buf[:min(len(buf), p.piece)], p.rest)
	p.rest = p.rest[n:]
	return n, nil
}

func (p *player) end() error {
	p.elapsed = p.EndAt
	switch p.End {
	case "client_cancel":
		p.cancel()
		return context.Canceled
	case "broken":
		return io.ErrUnexpectedEOF
	}
	return io.EOF
}

// Call sends the exchange through a proxy, at most piece bytes at a time.
func (x Exchange) Call(tb testing.TB, piece int) *proxy.Call {
	tb.Helper()
	ctx, cancel := context.WithCancel(tb.Context())
	defer cancel()
	engine, start := &player{Exchange: x, piece: piece, cancel: cancel}, time.Unix(0, cmp.Or(x.Start, Epoch.UnixNano()))
	var call *proxy.Call
	handler := proxy.New(proxy.Settings{
		Upstream:  &url.URL{Scheme: "http", Host: "localhost:1"},
		Transport: engine,
		Now:       func() time.Time { return start.Add(engine.elapsed) },
		Logger:    zap.NewNop(),
		Finished:  func(c *proxy.Call) { call = c },
	})
	client := httptest.NewRecorder()
	serve := func() {
		handler.ServeHTTP(client, httptest.NewRequestWithContext(ctx, http.MethodPost, "http://localhost"+x.Request.Path, strings.NewReader(x.Request.Body)))
	}
	if x.Status == 0 {
		require.PanicsWithValue(tb, http.ErrAbortHandler, serve)
	} else {
		serve()
		require.Equal(tb, x.Status, client.Code)
		require.Equal(tb, x.body(), client.Body.String())
	}
	require.NotNil(tb, call)
	call.Concurrent = x.Concurrent
	return call
}

// Whole is a piece size that cuts no chunk.
const Whole = 1 << 20

// Record gives the exchange its phases.
func (x Exchange) Record(tb testing.TB) *report.Record {
	tb.Helper()
	return x.record(tb, Whole)
}

func (x Exchange) record(tb testing.TB, piece int) *report.Record {
	tb.Helper()
	call := x.Call(tb, piece)
	call.Get = func(path string) []byte { return []byte(x.Pages[path]) }
	return report.NewRecord(call, cmp.Or(all.ByName(x.Engine), report.Other), instance.ID{Name: "test"}, true)
}
