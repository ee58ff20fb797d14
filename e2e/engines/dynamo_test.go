//go:build e2e

package engines

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/phasetree/phasetree/internal/model/attr"
)

const dynamoAddress = "localhost:8000"

// startDynamo starts a frontend, and a stand-in worker for each role. The
// workers' metrics are at 9090 and the ports after it.
func (l *lab) startDynamo(frontend string, roles ...string) {
	l.collect("dynamo.yaml", l.section("Turn it on"))
	for i, role := range roles {
		l.start(dynamoAddress, fmt.Sprintf("DYN_SYSTEM_PORT=%d python -m worker %s MODEL", 9090+i, role))
	}
	l.start(dynamoAddress, frontend)
	l.await("http://"+dynamoAddress+"/v1/models", model)
}

func TestDynamo(t *testing.T) {
	inLab(t, "dynamo", func(l *lab) {
		l.startDynamo(l.section("Turn it on").command("dynamo.frontend"), "aggregated")
		requests := l.requests(l.send(chat(dynamoAddress), every(100*time.Millisecond, 16, 300, 20)...), dynamoAddress, "decode_forward")
		// The frontend cannot see the worker's queue, which thus lies inside the prefill.
		l.compare(requests, bounds{
			"prefill_waiting": {"sent", "queued"},
			"prefill_forward": {"queued", "first_token"},
			"decode_forward":  {"first_token", "last_token"},
		})
		l.labelled(requests, attr.Model, model)
		l.doctor(dynamoAddress+" localhost:9090 "+collectorPage, healthy, "engine +Dynamo", "model +MODEL",
			`16 requests finished, 16 traced\n$`) // and no more: a request's record must not count again
	})
}

func TestDynamoPrefillAndDecode(t *testing.T) {
	inLab(t, "dynamo", func(l *lab) {
		l.startDynamo(l.section("Turn it on").command("dynamo.frontend"), "prefill", "decode")
		time.Sleep(3 * time.Second) // The prefill router starts after the model is listed, and nothing says when.
		for name, load := range map[string][]call{
			"free slots":           every(400*time.Millisecond, 10, 300, 8),
			"a full decode worker": every(150*time.Millisecond, 16, 200, 60),
		} {
			t.Log(name)
			requests := l.requests(l.send(chat(dynamoAddress), load...), dynamoAddress, "decode_forward")
			l.compare(requests, bounds{
				"prefill_waiting": {"sent", "queued"},
				"prefill_forward": {"queued", "prefilled"},
				"decode_forward":  {"first_token", "last_token"},
			}, windowSpans...)
			assert.Positive(t, l.compareWindows(requests, "prefilled", "first_token"), name)
		}
	})
}

func TestDynamoUntraced(t *testing.T) {
	inLab(t, "dynamo", func(l *lab) {
		l.startDynamo("python -m dynamo.frontend", "aggregated")
		l.send(chat(dynamoAddress), every(0, 3, 20, 4)...)
		l.doctor(collectorPage, problem, "no trace from it", "OTEL_EXPORT_ENABLED=1")
	})
}
