//go:build e2e

package engines

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

const vllmAddress = "localhost:8000"

// startVLLM follows the page, and adds options of the test's own.
func (l *lab) startVLLM(options string) {
	page := l.section("Turn it on")
	l.collect("jaeger.yaml", page)
	l.start(vllmAddress, page.command("vllm serve")+" "+options)
	l.await("http://"+vllmAddress+"/health", "")
}

func TestVLLM(t *testing.T) {
	inLab(t, "vllm", func(l *lab) {
		l.startVLLM("--max-num-seqs 4")
		requests := l.requests(l.send(chat(vllmAddress), every(50*time.Millisecond, 24, 600, 30)...), vllmAddress, "decode_forward")
		l.compare(requests, bounds{
			"prefill_waiting": {"queued", "scheduled"},
			"prefill_forward": {"scheduled", "first_token"},
			"decode_forward":  {"first_token", "last_token"},
		})
		l.waited(requests, "queued", "scheduled")
		l.labelled(requests, attr.Model, model)
		l.doctor(vllmAddress+" "+collectorPage, healthy, "engine +vLLM", "model +MODEL", "24 requests finished, 24 traced")
	})
}

// vllmPace is fixed, since the steps of its rig sleep.
var vllmPace = pace{second: 70, huge: 14_000}

func TestVLLMCausesInJaeger(t *testing.T) {
	testbed.Tool(t, "jaeger") // The lab has no network to install it from.
	inLab(t, "vllm", func(l *lab) {
		l.jaeger = new(testbed.StartJaeger(t))
		t.Setenv("JAEGER_ENDPOINT", "http://"+l.jaeger.GRPC)
		l.startVLLM("--max-num-seqs 4 --max-num-batched-tokens 2048")
		l.incidents(chat(vllmAddress), vllmPace, 20)
	})
}

func TestVLLMPrefillAndDecode(t *testing.T) {
	inLab(t, "vllm", func(l *lab) {
		page := l.section("Prefill and decode servers")
		l.collect("jaeger.yaml", page)
		l.start("prefill-0", page.command("kv_producer"))
		l.start("decode-0", page.command("kv_consumer")+" --max-num-seqs 4")
		l.await("http://localhost:8100/health", "")
		l.await("http://localhost:8200/health", "")
		l.start("router", page.command("vllm-router"))
		l.await("http://localhost:8000/health", "")
		router := chat("localhost:8000")
		l.send(router, call{prompt: 100, output: 2}) // The first pull includes a handshake.

		for _, load := range []struct {
			name  string
			link  int
			calls []call
		}{
			{"free slots", 1, every(400*time.Millisecond, 12, 500, 8)},
			{"a full decode server", 1, every(150*time.Millisecond, 20, 300, 100)},
			{"a slow link", 20, every(500*time.Millisecond, 12, 400, 8)},
		} {
			t.Log(load.name)
			l.slowLink(load.link)
			calls := l.send(router, load.calls...)
			prefills, decodes := l.requests(calls, "prefill-0", "prefill_forward"), l.requests(calls, "decode-0", "decode_forward")
			l.compare(prefills, bounds{"prefill_waiting": {"queued", "scheduled"}, "prefill_forward": {"scheduled", "first_token"}})
			l.compare(decodes, bounds{"decode_forward": {"scheduled", "last_token"}}, windowSpans...)
			assert.GreaterOrEqual(t, l.compareWindows(decodes, "queued", "scheduled"), len(calls)*3/4, load.name)
			l.labelled(prefills, attr.Role, "prefill")
			l.labelled(decodes, attr.Role, "decode")
			l.labelled(decodes, attr.Model, model)
		}
		l.doctor("localhost:8000 localhost:8100 localhost:8200 "+collectorPage, healthy,
			"router", "decode-0: 45 requests finished, 45 traced", "prefill-0: 45 requests finished, 45 traced")
	})
}

func TestVLLMUntraced(t *testing.T) {
	inLab(t, "vllm", func(l *lab) {
		l.collect("jaeger.yaml", l.section("Turn it on"))
		l.start(vllmAddress, "vllm serve MODEL")
		l.await("http://"+vllmAddress+"/health", "")
		l.doctor(vllmAddress+" "+collectorPage, healthy, "0 requests finished")
		l.send(chat(vllmAddress), every(0, 3, 20, 4)...)
		l.doctor(collectorPage, problem, "no trace from it", "--otlp-traces-endpoint http://localhost:4317")
	})
}

func TestVLLMWithoutStats(t *testing.T) {
	inLab(t, "vllm", func(l *lab) {
		l.startVLLM("--disable-log-stats")
		l.send(chat(vllmAddress), call{prompt: 20, output: 4})
		l.doctor(vllmAddress, problem, "without --disable-log-stats")
		l.doctor(collectorPage, problem, "without --disable-log-stats")
	})
}

func TestVLLMRustFrontend(t *testing.T) {
	inLab(t, "vllm", func(l *lab) {
		l.start(vllmAddress, "VLLM_USE_RUST_FRONTEND=1 vllm serve MODEL")
		l.await("http://"+vllmAddress+"/v1/models", model)
		l.doctor(vllmAddress, problem, "engine +vLLM", "unset VLLM_USE_RUST_FRONTEND")
	})
}
