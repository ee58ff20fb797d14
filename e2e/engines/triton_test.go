//go:build e2e

package engines

import (
	"fmt"
	"testing"
	"time"

	"github.com/phasetree/phasetree/internal/model/attr"
)

// A server is named after its target, which for Triton is not the API's address.
const tritonAPI, tritonAddress = "localhost:8000", "localhost:8002"

func (l *lab) startTriton(command string) {
	l.collect("jaeger.yaml", l.section("Turn it on"))
	l.start(tritonAddress, command)
	l.await("http://"+tritonAPI+"/v2/health/ready", "")
}

// generate streams from one of the models in rigs/triton.
func generate(model string) api {
	return func(c call, number int) (string, any) {
		return "http://" + tritonAPI + "/v2/models/" + model + "/generate_stream",
			map[string]string{"id": fmt.Sprint("call-", number), "text_input": fmt.Sprint(c.prompt, c.output)}
	}
}

func TestTriton(t *testing.T) {
	inLab(t, "triton", func(l *lab) {
		l.startTriton(l.section("Turn it on").command("tritonserver"))
		for called, arrival := range map[string]string{"llm": "sent", "ensemble": "queued"} {
			requests := l.requests(l.send(generate(called), every(100*time.Millisecond, 8, 200, 20)...), tritonAddress, "decode_forward")
			l.compare(requests, bounds{
				"prefill_waiting": {arrival, "scheduled"},
				"prefill_forward": {"scheduled", "first_token"},
				"decode_forward":  {"first_token", "last_token"},
			})
			l.waited(requests, arrival, "scheduled")
			l.labelled(requests, attr.Model, "llm")
		}
		l.doctor(tritonAPI+" "+tritonAddress+" "+collectorPage, healthy, "engine +Triton", "tracing +on", "16 requests finished, 16 traced")
	})
}

func TestTritonUntraced(t *testing.T) {
	inLab(t, "triton", func(l *lab) {
		l.startTriton("tritonserver --model-repository MODELS")
		l.doctor(tritonAPI, problem, "its tracing is off", "mode=opentelemetry")
		l.send(generate("llm"), every(0, 3, 20, 4)...)
		l.doctor(collectorPage, problem, "no trace from it", "mode=opentelemetry")
	})
}
