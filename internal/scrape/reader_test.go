package scrape

import (
	"compress/gzip"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/phasetree/phasetree/internal/testing/testbed"
)

func readerOf(t *testing.T, handler http.HandlerFunc) *Reader {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return NewReader(NewClient(server.Client(), 100_000, 1000), targetAt(t, server.URL))
}

func body(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
}

func status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
}

func gzipped(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		z := gzip.NewWriter(w)
		_, _ = io.WriteString(z, text)
		_ = z.Close()
	}
}

func TestFailures(t *testing.T) {
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		reason  Reason
		cause   string
	}{
		"HTML":          {body("<!DOCTYPE html><html></html>"), NoPage, "HTML"},
		"JSON object":   {body(`{"a": 1}` + "\n"), NoPage, "JSON"},
		"JSON list":     {body("[]"), NoPage, "JSON"},
		"not found":     {status(http.StatusNotFound), NoPage, "GET /metrics: status 404"},
		"metrics off":   {status(http.StatusNotImplemented), NoPage, "501"},
		"no key":        {status(http.StatusUnauthorized), Unauthorized, "401"},
		"loading":       {status(http.StatusServiceUnavailable), ServerError, "503"},
		"prose":         {body("hello there, you\n"), Malformed, "there"},
		"half a number": {body("a 1\nb 12"), CutOff, "middle of a line"},
		"many series":   {body(strings.Repeat("a 1\n", 1001)), TooLarge, "over 1000"},
		"large":         {body(strings.Repeat("#\n", 50_001)), TooLarge, "over 100000 bytes"},
		"gzip bomb":     {gzipped(strings.Repeat("#\n", 5_000_000)), TooLarge, "over 100000 bytes"},
		"short body": {func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Length", "100")
			body("a 1\n")(w, r)
		}, CutOff, "unexpected EOF"},
		"redirect to another server": {func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "http://"+testbed.FreeAddress(t), http.StatusFound)
		}, NoPage, "302"},
	} {
		t.Run(name, func(t *testing.T) {
			failure := readerOf(t, c.handler).Read(t.Context())
			require.NotNil(t, failure)
			assert.Equal(t, c.reason, failure.Reason)
			require.ErrorContains(t, failure.Err, c.cause)
			assert.NotEmpty(t, failure.Remedy())
		})
	}
}

func TestFailuresToConnect(t *testing.T) {
	server := httptest.NewTLSServer(body("a 1\n"))
	defer server.Close()
	client := NewClient(&http.Client{}, 100, 100)
	read := func(ctx context.Context, endpoint string) *Failure {
		return NewReader(client, targetAt(t, endpoint)).Read(ctx)
	}
	expired, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	assert.Equal(t, Refused, read(t.Context(), testbed.FreeAddress(t)).Reason)
	assert.Equal(t, Certificate, read(t.Context(), server.URL).Reason)
	assert.Equal(t, Timeout, read(expired, server.URL).Reason)
}

func TestFindsThePathOnce(t *testing.T) {
	var asked atomic.Int32
	mux := http.NewServeMux()
	mux.HandleFunc("/metrics", func(w http.ResponseWriter, r *http.Request) {
		asked.Add(1)
		body(`[{"iter": 1}]`)(w, r)
	})
	mux.Handle("/prometheus/metrics/", gzipped(testbed.Page(t, "tensorrt-llm"))) // behind a redirect, as in Starlette
	reader := readerOf(t, mux.ServeHTTP)
	for range 3 {
		require.Nil(t, reader.Read(t.Context()))
	}
	assert.Equal(t, "tensorrt_llm", reader.Plan.EngineName())
	assert.Equal(t, "/prometheus/metrics", reader.URL().Path)
	assert.Equal(t, int32(1), asked.Load())
}

func TestAsksForAModelThatThePageLacks(t *testing.T) {
	for _, c := range []struct{ page, path, reply, counter string }{
		{"llama.cpp", "/v1/models", `{"data":[{"id":"MODEL"}]}`, "llamacpp:tokens_predicted_total 1"},
		{"tgi", "/info", `{"model_id":"MODEL"}`, "tgi_request_generated_tokens_sum 5"},
	} {
		page, model, asked := testbed.Page(t, c.page), "first", 0
		reader := NewReader(clientOf(func(r *http.Request) (*http.Response, error) {
			if r.URL.Path == c.path {
				asked++
				return reply(http.StatusOK, strings.Replace(c.reply, "MODEL", model, 1)), nil
			}
			return reply(http.StatusOK, page), nil
		}), targetAt(t, "127.0.0.1:8080"))
		for range 3 {
			require.Nil(t, reader.Read(t.Context()))
		}
		assert.Equal(t, "first", reader.Plan.Model)
		assert.Equal(t, 1, asked)

		// A restart between two scrapes: the count of tokens has fallen.
		require.Contains(t, page, c.counter)
		page, model = strings.Replace(page, c.counter, c.counter[:len(c.counter)-1], 1), "second"
		require.Nil(t, reader.Read(t.Context()))
		assert.Equal(t, "second", reader.Plan.Model)
	}
}
