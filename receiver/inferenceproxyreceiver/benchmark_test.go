package inferenceproxyreceiver

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/consumer/consumertest"

	"github.com/phasetree/phasetree/internal/testing/testbed"
)

// chunksPerStream is small, so that the cost of a request weighs on the result.
const chunksPerStream = 64

// BenchmarkProxy sends the same paced streams, at the same time, through the
// receiver, through a bare ReverseProxy, and straight to the engine. Each proxy
// is a process of its own, so that its CPU time is its alone. Run it with
// -benchtime 1x.
func BenchmarkProxy(b *testing.B) {
	for _, l := range []load{
		{streams: 1, rounds: 100, gap: time.Millisecond},
		{streams: 500, rounds: 3, gap: 100 * time.Millisecond},
	} {
		b.Run(fmt.Sprintf("streams=%d", l.streams), func(b *testing.B) {
			for b.Loop() {
				l.compare(b)
			}
		})
	}
}

type load struct {
	streams, rounds int
	gap             time.Duration
}

func (l load) compare(b *testing.B) {
	b.Helper()
	engine := httptest.NewServer(l.engine(b))
	defer engine.Close()
	var processes [2]*testbed.Process
	addresses := [3]string{testbed.FreeAddress(b), testbed.FreeAddress(b), engine.Listener.Addr().String()}
	for i, kind := range []string{"receiver", "bare"} {
		env := []string{"BENCH_PROXY=" + kind, "BENCH_ENDPOINT=" + addresses[i], "BENCH_UPSTREAM=" + engine.URL}
		processes[i] = testbed.Start(b, env, os.Args[0], "-test.run=^$", "-test.bench=^BenchmarkProxyProcess$", "-test.benchtime=1x")
		processes[i].Await(b, "serving", 1)
	}
	var firstToken [3]float64
	var running sync.WaitGroup
	for i, address := range addresses {
		running.Go(func() { firstToken[i] = l.drive(b, address).Seconds() * 1000 })
	}
	running.Wait()

	var cpu [2]float64
	for i, p := range processes {
		require.Zero(b, p.Stop(syscall.SIGTERM))
		used := p.Cmd.ProcessState.UserTime() + p.Cmd.ProcessState.SystemTime()
		cpu[i] = used.Seconds() * 1e6 / float64(l.streams*l.rounds*chunksPerStream)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(cpu[0], "cpu-µs/chunk")
	b.ReportMetric(cpu[1], "bare-cpu-µs/chunk")
	b.ReportMetric(cpu[0]/cpu[1], "cpu-ratio")
	b.ReportMetric(firstToken[0]-firstToken[1], "first-token-ms-over-bare")
	b.ReportMetric(firstToken[0]-firstToken[2], "first-token-ms-over-direct")
}

// engine streams a real llama.cpp reply, drawn out. Its first token comes at once.
func (l load) engine(b *testing.B) http.HandlerFunc {
	b.Helper()
	var recorded struct {
		Name   string
		Chunks []struct{ Data string }
	}
	for _, line := range testbed.Lines(b, "llamacpp/replies.jsonl") {
		if require.NoError(b, json.Unmarshal(line, &recorded)); recorded.Name == "chat-stream" {
			break
		}
	}
	chunks := recorded.Chunks
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		ticker := time.NewTicker(l.gap)
		defer ticker.Stop()
		for range chunksPerStream - 1 {
			emit(w, chunks[1].Data)
			<-ticker.C
		}
		emit(w, chunks[len(chunks)-2].Data+chunks[len(chunks)-1].Data)
	}
}

// drive returns the median time to the first token, once all streams are running.
func (l load) drive(b *testing.B, address string) time.Duration {
	b.Helper()
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: l.streams}}
	defer client.CloseIdleConnections()
	body := `{"model":"tiny","stream":true,"messages":[{"role":"user","content":"` + strings.Repeat("word ", 800) + `"}]}`
	waits := make([]time.Duration, l.streams*l.rounds)
	var running sync.WaitGroup
	for stream := range l.streams {
		// Streams start evenly spread over the length of one.
		running.Add(1)
		time.AfterFunc(l.gap*chunksPerStream*time.Duration(stream)/time.Duration(l.streams), func() {
			defer running.Done()
			for round := range l.rounds {
				request, _ := http.NewRequestWithContext(b.Context(), http.MethodPost, "http://"+address+chat, strings.NewReader(body))
				began := time.Now()
				response, err := client.Do(request)
				if err != nil {
					b.Error(err)
					return
				}
				reader := bufio.NewReader(response.Body)
				_, _ = reader.Peek(1)
				waits[round*l.streams+stream] = time.Since(began)
				rest, err := io.ReadAll(reader)
				assert.True(b, strings.HasSuffix(string(rest), "[DONE]\n\n"), "the stream broke: %v", err)
				_ = response.Body.Close()
			}
		})
	}
	running.Wait()
	waits = waits[l.streams:]
	slices.Sort(waits)
	return waits[len(waits)/2]
}

// BenchmarkProxyProcess is one of BenchmarkProxy's two proxies.
func BenchmarkProxyProcess(b *testing.B) {
	endpoint, upstream := os.Getenv("BENCH_ENDPOINT"), os.Getenv("BENCH_UPSTREAM")
	ctx, stop := signal.NotifyContext(b.Context(), syscall.SIGTERM)
	defer stop()
	switch os.Getenv("BENCH_PROXY") {
	case "receiver":
		start(b, nil, func(r *rig) {
			r.cfg.Endpoint, r.cfg.Upstream, r.cfg.Engine, r.traces = endpoint, upstream, "llama_cpp", consumertest.NewNop()
		})
	case "bare":
		target, err := url.Parse(upstream)
		require.NoError(b, err)
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", endpoint)
		require.NoError(b, err)
		bare := httputil.NewSingleHostReverseProxy(target)
		// The default of two idle connections would be an unfair burden.
		transport := &http.Transport{MaxIdleConnsPerHost: 1024}
		defer transport.CloseIdleConnections()
		bare.Transport = transport
		server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			// Without this it cuts off the odd stream whose first token comes at once.
			_ = http.NewResponseController(w).EnableFullDuplex()
			bare.ServeHTTP(w, r)
		})}}
		server.Start()
		defer server.Close()
	default:
		b.Skip("BenchmarkProxy starts this")
	}
	fmt.Println("serving")
	<-ctx.Done()
}
