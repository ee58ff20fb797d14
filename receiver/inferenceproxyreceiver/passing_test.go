package inferenceproxyreceiver

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

func TestBothWaysPassUnchanged(t *testing.T) {
	r := start(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		assert.Equal(t, prompt, string(body)) //nolint:testifylint // The bytes must match, not only their meaning.
		assert.Equal(t, "/api/blobs/a%2Fb?x=1;y=%zz", r.RequestURI)
		assert.Equal(t, http.Header{
			"Authorization": {"Bearer key"}, "X-Forwarded-For": {"client"}, "User-Agent": {"agent"}, "Content-Length": {"63"},
		}, r.Header)
		w.Header()["Content-Type"] = nil
		w.Header().Set("Location", "http://"+r.Host+"/moved?x=1")
		w.WriteHeader(http.StatusTemporaryRedirect)
		_, _ = io.WriteString(w, "<html>\xff")
	})
	got := r.post("/api/blobs/a%2Fb?x=1;y=%zz", "Authorization", "Bearer key", "X-Forwarded-For", "client", "User-Agent", "agent", "Expect", "100-continue")
	got.header.Del("Date")
	assert.Equal(t, answer{307, http.Header{"Location": {"/moved?x=1"}, "Content-Length": {"7"}}, "<html>\xff"}, got)
	assert.Empty(t, r.stop(), "other paths get no span")
}

func TestEachChunkIsFlushedAtOnce(t *testing.T) {
	proceed := make(chan struct{})
	r := start(t, stall(proceed, make(chan struct{})))
	stream := r.open() // The engine sends no more until this has returned.
	defer stream.Close()
	close(proceed)
	rest, err := io.ReadAll(stream)
	require.NoError(t, err)
	assert.Equal(t, finish, string(rest))
	assert.Equal(t, ptrace.StatusCodeUnset, r.await(1).Status().Code())
}

func TestCancelReachesTheEngine(t *testing.T) {
	t.Run("in mid-stream", func(t *testing.T) {
		left := make(chan struct{})
		r := start(t, stall(nil, left))
		require.NoError(t, r.open().Close())
		<-left
		assert.Equal(t, "aborted", r.await(1).Attr(attr.ErrorType))
	})
	t.Run("before the reply", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		left := make(chan struct{})
		r := start(t, func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			cancel()
			<-r.Context().Done()
			close(left)
		})
		_, err := r.client.Do(r.request(chat, strings.NewReader(prompt)).WithContext(ctx)) //nolint:bodyclose // There is no reply.
		require.ErrorIs(t, err, context.Canceled)
		<-left
		span := r.await(1)
		assert.Equal(t, "aborted", span.Attr(attr.ErrorType))
		assert.Equal(t, "m", span.Attr(attr.Model))
	})
}

func TestABrokenStreamIsBrokenForTheClientToo(t *testing.T) {
	r := start(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		emit(w, token)
		panic(http.ErrAbortHandler)
	})
	stream := r.open()
	defer stream.Close()
	_, err := io.ReadAll(stream)
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	assert.Equal(t, "truncated", r.await(1).Attr(attr.ErrorType))
}

func TestConnectionsAreReusedUnlessTheEngineHangsUp(t *testing.T) {
	for server, want := range map[string]int{"uvicorn": 1, "llama.cpp": 3} {
		r := start(t, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			w.Header().Set("Server", server)
			emit(w, r.RemoteAddr)
		})
		connections := map[string]bool{}
		for range 3 {
			connections[r.post(chat).body] = true
		}
		assert.Len(t, connections, want, server)
	}
}

func TestHostCheck(t *testing.T) {
	r := start(t, generate, func(r *rig) { r.cfg.AllowedHosts = []string{"Chat", "*.ns.svc"} })
	// These are header values only: every connection goes to the rig.
	for host, want := range map[string]int{
		"localhost:11435": 200, "LOCALHOST": 200, "[::1]:1": 200, "10.0.0.5:1": 200, "app.localhost": 200, "chat.ns.svc.cluster.local": 200,
		"chat:80": 200, "a.ns.svc": 200,
		"llm.example.com": 403, "localhost.example.com": 403, "notlocalhost": 403, "collector:11435": 403, "203.0.113.5": 403, "xns.svc": 403,
	} {
		got := r.post(chat, "Host", host)
		assert.Equal(t, want, got.status, host)
		assert.Equal(t, want == 403, strings.Contains(got.body, "allowed_hosts"), host)
	}
	assert.Len(t, r.stop(), 8, "a refused request gets no span")
}

func TestTheEngineStillJudgesOrigin(t *testing.T) {
	r := start(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Origin") != "http://"+r.Host {
			w.WriteHeader(http.StatusForbidden)
		}
	})
	assert.Equal(t, 200, r.post("/", "Host", "gw.internal:8080", "Origin", "http://gw.internal:8080").status)
	assert.Equal(t, 403, r.post("/", "Host", "gw.internal:8080", "Origin", "http://gw.internal:9090").status)
	assert.Equal(t, 403, r.post("/", "Origin", "https://app.example.com").status)
}

type filler struct{}

func (filler) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = 'x'
	}
	return len(p), nil
}

func TestHugeBodiesTakeLittleMemory(t *testing.T) {
	const size = 48 << 20
	huge := func(before, after string) io.Reader {
		return io.MultiReader(strings.NewReader(before), io.LimitReader(filler{}, size), strings.NewReader(after))
	}
	r := start(t, func(w http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body)
		assert.Greater(t, n, int64(size))
		w.Header().Set("Content-Type", "application/x-ndjson")
		_, _ = io.Copy(w, huge(`{"response":"`, `","done":true,"eval_count":7}`+"\n"))
	})
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	response, err := r.client.Do(r.request("/api/generate", huge(`{"images":["`, `"],"model":"last"}`)))
	require.NoError(t, err)
	defer response.Body.Close()
	n, err := io.Copy(io.Discard, response.Body)
	require.NoError(t, err)
	span := r.await(1)
	runtime.ReadMemStats(&after)

	assert.Greater(t, n, int64(size))
	assert.Equal(t, "last", span.Attr(attr.Model))
	assert.Equal(t, "7", span.Attr(attr.OutputTokens))
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(size/8))
}

func TestShutdownLetsAStreamFinish(t *testing.T) {
	proceed := make(chan struct{})
	r := start(t, stall(proceed, make(chan struct{})), func(r *rig) { r.cfg.DrainTimeout = time.Hour })
	stream := r.open()
	defer stream.Close()
	spans := make(chan []testbed.Span)
	go func() { spans <- r.stop() }()
	require.Eventually(t, func() bool {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", r.cfg.Endpoint)
		return err != nil || conn.Close() != nil
	}, testbed.Patience, time.Millisecond, "the listener closes")

	close(proceed)
	rest, err := io.ReadAll(stream)
	require.NoError(t, err)
	assert.Equal(t, finish, string(rest))
	requests := <-spans
	require.Len(t, requests, 1)
	assert.Empty(t, requests[0].Attr(attr.ErrorType))
}

func TestShutdownThenClosesIt(t *testing.T) {
	left := make(chan struct{})
	r := start(t, stall(nil, left), func(r *rig) { r.cfg.DrainTimeout = 0 })
	stream := r.open()
	defer stream.Close()
	requests := r.stop()
	<-left
	_, err := io.ReadAll(stream)
	require.Error(t, err)
	require.Len(t, requests, 1)
	assert.Equal(t, "shutdown", requests[0].Attr(attr.ErrorType))
	assert.EqualValues(t, 1, r.finished())
}

// dial opens a connection to the proxy and writes to it.
func (r *rig) dial(text string) net.Conn {
	r.tb.Helper()
	conn, err := new(net.Dialer).DialContext(r.tb.Context(), "tcp", r.cfg.Endpoint)
	require.NoError(r.tb, err)
	r.tb.Cleanup(func() { _ = conn.Close() })
	require.NoError(r.tb, conn.SetDeadline(time.Now().Add(testbed.Patience)))
	_, err = io.WriteString(conn, text)
	require.NoError(r.tb, err)
	return conn
}

// halfUpload lacks the last five bytes of its body.
const halfUpload = "POST " + chat + " HTTP/1.1\r\nHost: localhost\r\nContent-Length: 10\r\n\r\nfirst"

func TestTheEngineMayAnswerBeforeTheUploadEnds(t *testing.T) {
	for name, tc := range map[string]struct {
		engine     http.HandlerFunc
		rest, want string
	}{
		"and then read it": {func(w http.ResponseWriter, r *http.Request) {
			emit(w, token)
			body, _ := io.ReadAll(r.Body)
			emit(w, string(body))
		}, "-last", token + "first-last"},
		"and never read it": {func(w http.ResponseWriter, _ *http.Request) { emit(w, finish) }, "", finish},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, func(w http.ResponseWriter, r *http.Request) {
				assert.NoError(t, http.NewResponseController(w).EnableFullDuplex())
				w.Header().Set("Connection", "close")
				tc.engine(w, r)
			}, func(r *rig) { r.cfg.DrainTimeout = 0 })
			conn := r.dial(halfUpload)
			response, err := http.ReadResponse(bufio.NewReader(conn), nil)
			require.NoError(t, err)
			defer response.Body.Close()
			_, err = io.WriteString(conn, tc.rest)
			require.NoError(t, err)
			body, err := io.ReadAll(response.Body)
			require.NoError(t, err)
			assert.Equal(t, tc.want, string(body))
			assert.True(t, response.Close, "the connection is not used again")
		})
	}
}

func TestShutdownEndsWhateverIsConnected(t *testing.T) {
	var stuck sync.WaitGroup
	stuck.Add(3)
	// flood writes until nobody on the way takes any more.
	flood := func(w http.ResponseWriter, header string) {
		conn, _, _ := w.(http.Hijacker).Hijack()
		defer conn.Close()
		_, _ = io.WriteString(conn, header)
		for err := error(nil); err == nil; _, err = conn.Write(make([]byte, 64<<10)) {
			_ = conn.SetWriteDeadline(time.Now().Add(200 * time.Millisecond))
		}
		stuck.Done()
		_, _ = io.Copy(io.Discard, conn)
	}
	r := start(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/upgrade":
			flood(w, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		case "/download":
			flood(w, "HTTP/1.1 200 OK\r\n\r\n")
		default:
			stuck.Done()
			_, _ = io.Copy(io.Discard, r.Body)
		}
	}, func(r *rig) { r.cfg.DrainTimeout = time.Millisecond })
	r.dial("")
	r.dial("POST / HT")
	r.dial(halfUpload)
	r.dial("GET /download HTTP/1.1\r\nHost: localhost\r\n\r\n")
	r.dial("GET /upgrade HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
	stuck.Wait()

	stopped := make(chan error, 1)
	go func() { stopped <- r.receiver.Shutdown(context.Background()) }()
	select {
	case err := <-stopped:
		require.NoError(t, err)
	case <-time.After(testbed.Patience):
		require.FailNow(t, "it did not stop")
	}
	assert.Equal(t, "shutdown", r.await(1).Attr(attr.ErrorType))
	assert.Less(t, createDefaultConfig().(*Config).DrainTimeout+flushTimeout, 8*time.Second, "the exporters need their share of 15 s")
}
