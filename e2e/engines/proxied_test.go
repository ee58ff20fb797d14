//go:build e2e

package engines

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/phasetree/phasetree/e2e/internal/letters"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

// These are the defaults of config/proxy.yaml.
const proxyAddress, upstreamAddress = "localhost:11435", "127.0.0.1:11434"

// lettersContext is that of a slot. A word of a prompt is four of its tokens.
const lettersContext, lettersPrompt = 4096, 900

// proxy starts the collector with config/proxy.yaml, and the backend beside its waterfall.
func (l *lab) proxy() {
	l.collect("proxy.yaml", section{l.t, "```yaml\n" + `
exporters: {otlp_grpc: {endpoint: "` + backendAddress + `", tls: {insecure: true}}}
service: {pipelines: {traces: {exporters: [waterfall, otlp_grpc]}}}
` + "```"})
}

func (l *lab) startLlamaCpp(slots int) {
	l.proxy()
	l.start(upstreamAddress, fmt.Sprintf("%s --offline --host 127.0.0.1 --port %s --model %s --alias %s --chat-template chatml --threads 1 --parallel %d --ctx-size %d",
		testbed.Tool(l.t, l.engine), testbed.Port(upstreamAddress), letters.WriteModel(l.t), model, slots, slots*lettersContext))
	l.await("http://"+proxyAddress+"/health", "")
}

func TestLlamaCppCauses(t *testing.T) {
	inLab(t, "llama-server", func(l *lab) {
		l.startLlamaCpp(4)
		l.incidents(chat(proxyAddress), l.pace(chat(proxyAddress), lettersPrompt), 10)
	})
}

func TestLlamaCppOneSlot(t *testing.T) {
	inLab(t, "llama-server", func(l *lab) {
		l.startLlamaCpp(1)
		l.burst(chat(proxyAddress), l.pace(chat(proxyAddress), lettersPrompt), 1, 3)
	})
}

func (l *lab) startOllama(slots int) {
	l.proxy()
	ollama := testbed.Tool(l.t, l.engine)
	l.start(upstreamAddress, "OLLAMA_NO_CLOUD=1 OLLAMA_NUM_PARALLEL="+strconv.Itoa(slots)+" "+ollama+" serve")
	l.await("http://"+proxyAddress, "")
	file := testbed.WriteFile(l.t, "Modelfile", "FROM "+letters.WriteModel(l.t)+"\nPARAMETER num_thread 1\nPARAMETER num_ctx "+strconv.Itoa(lettersContext))
	testbed.Run(l.t, append(l.env, "OLLAMA_HOST="+upstreamAddress), ollama, "create", model, "-f", file)
}

// ollamaChat is Ollama's own API, whose replies have its timings.
func ollamaChat(c call, number int) (string, any) {
	return "http://" + proxyAddress + "/api/chat", map[string]any{
		"model": model, "messages": messages(c, number), "options": map[string]int{"num_predict": c.output},
	}
}

func TestOllamaCauses(t *testing.T) {
	inLab(t, "ollama", func(l *lab) {
		l.startOllama(4)
		p := l.pace(ollamaChat, lettersPrompt)
		l.incidents(ollamaChat, p, 10)
		l.hugePrompt(chat(proxyAddress), p)
	})
}

func TestOllamaOneSlot(t *testing.T) {
	inLab(t, "ollama", func(l *lab) {
		l.startOllama(1)
		p := l.pace(ollamaChat, lettersPrompt)
		// OpenAI's API does not tell a wait from a prefill, so these must not pass for long prompts.
		untimed := l.send(chat(proxyAddress), every(0, 2, shortPrompt, p.second)...)
		untimed = append(untimed, l.send(chat(proxyAddress), every(0, 4, shortPrompt, p.second)...)...)
		l.burst(ollamaChat, p, 1, 3)
		l.blameless(untimed)
	})
}
