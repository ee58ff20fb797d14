package proxy_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/phasetree/phasetree/internal/engine/all"
	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/proxy"
	"github.com/phasetree/phasetree/internal/proxy/report"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// files maps each file of exchanges to its engine.
var files = map[string]string{"llama.cpp": "llama_cpp", "ollama": "ollama", "lmdeploy": "lmdeploy"}

var epoch = time.Date(2027, 1, 2, 0, 0, 0, 0, time.UTC)

type chunk struct {
	At   time.Duration `json:"t_ns"`
	Data string
}

// exchange is a line of testdata.
type exchange struct {
	Name    string
	Request struct{ Path, Body string }
	Status  int
	Headers [][2]string
	Chunks  []chunk
	End     string
	EndAt   time.Duration `json:"end_ns"`

	engine  string
	crowded bool
}

func exchanges(tb testing.TB, file string) []exchange {
	tb.Helper()
	var all []exchange
	for _, line := range testbed.LinesAt(tb, "internal/proxy/testdata/"+file+".jsonl") {
		x := exchange{engine: files[file]}
		require.NoError(tb, json.Unmarshal(line, &x))
		all = append(all, x)
	}
	return all
}

func captured(tb testing.TB, file, name string) exchange {
	tb.Helper()
	for _, x := range exchanges(tb, file) {
		if x.Name == name {
			return x
		}
	}
	require.FailNow(tb, "no such exchange", name)
	return exchange{}
}

func (x exchange) body() string {
	var body strings.Builder
	for _, c := range x.Chunks {
		body.WriteString(c.Data)
	}
	return body.String()
}

// player is an engine that moves a clock in place of waiting.
type player struct {
	exchange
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

// replay sends an exchange through a proxy, at most piece bytes at a time.
func replay(tb testing.TB, x exchange, piece int) *report.Record {
	tb.Helper()
	ctx, cancel := context.WithCancel(tb.Context())
	defer cancel()
	engine := &player{exchange: x, piece: piece, cancel: cancel}
	var call *proxy.Call
	handler := proxy.New(proxy.Settings{
		Upstream:  &url.URL{Scheme: "http", Host: "localhost:1"},
		Transport: engine,
		Now:       func() time.Time { return epoch.Add(engine.elapsed) },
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
	call.Crowded = x.crowded
	return report.NewRecord(call, cmp.Or(all.ByName(x.engine), report.Other), true)
}

const whole = 1 << 20

func spansOf(record *report.Record) []testbed.Span {
	return testbed.Spans(report.Traces("test", []*report.Record{record}))
}

// describe shows all that a record's spans say, but for their random ids.
func describe(record *report.Record) string {
	var out strings.Builder
	ms := func(d time.Duration) float64 { return d.Seconds() * 1000 }
	for i, span := range spansOf(record) {
		from, to := ms(phase.Between(record.Start, span.StartTimestamp())), ms(phase.Between(record.Start, span.EndTimestamp()))
		if i > 0 {
			fmt.Fprintln(&out, strings.TrimRight(fmt.Sprintf("  - %-9s %7.1f to %7.1f ms  %s %s", span.Attr(attr.Phase), from, to, span.Attr(attr.Timing), span.Attr(attr.ErrorType)), " "))
			continue
		}
		fmt.Fprintln(&out, strings.TrimRight(fmt.Sprintf("  %s: %.1f ms  %s", span.Name(), to, span.Status().Message()), " "))
		for key, value := range span.Attributes().All() {
			fmt.Fprintf(&out, "    %s = %s\n", key, value.AsString())
		}
	}
	return out.String()
}

func TestReplayMatchesGolden(t *testing.T) {
	for file := range files {
		var got strings.Builder
		for _, x := range exchanges(t, file) {
			described := describe(replay(t, x, whole))
			fmt.Fprintf(&got, "%s\n%s\n", x.Name, described)
			assert.Equal(t, described, describe(replay(t, x, 1)), "%s, one byte at a time", x.Name)
		}
		path := testbed.Path(t, "internal/proxy/testdata", file+".golden")
		if *testbed.Update {
			require.NoError(t, os.WriteFile(path, []byte(got.String()), 0o600))
		}
		want, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, string(want), got.String(), file)
	}
}

func TestNoTextIsExported(t *testing.T) {
	prose := regexp.MustCompile(`"(?:content|prompt|input|response|text|message|error)": ?"([^"]{12})`)
	checked := 0
	for file := range files {
		for _, x := range exchanges(t, file) {
			exported, err := new(ptrace.JSONMarshaler).MarshalTraces(report.Traces("test", []*report.Record{replay(t, x, whole)}))
			require.NoError(t, err)
			for _, text := range prose.FindAllStringSubmatch(x.Request.Body+x.body(), -1) {
				assert.NotContains(t, string(exported), text[1], x.Name)
				checked++
			}
		}
	}
	assert.Greater(t, checked, 50)
}
