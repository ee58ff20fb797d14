package scrape

import (
	"net/http"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/server/target"
)

func TestASidecarsPageIsPassedOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, 0, 1)
		f.Client = clientOf(func(r *http.Request) (*http.Response, error) {
			if r.URL.Port() == "8000" {
				return reply(http.StatusOK, "sidecar_requests 1\n"), nil
			}
			return f.answer(r)
		})
		pod := f.serve("p", refuses)
		pod.Pod.Namespace, pod.Others[0] = "llm", target.Port{Number: 30000, Scheme: "http", Container: "engine"}
		f.Put(pod)
		assert.Zero(t, ups(f.pass(interval), "p")[0].Value, "the engine is starting, though the sidecar answers")

		f.serve("p", "another_sidecar 1\n")
		f.pass(2 * interval)
		_, unrecognized := f.Owned()
		assert.Equal(t, 1, unrecognized)

		f.serve("p", ranks(1))
		f.pass(interval)
		up := ups(f.pass(interval), "p")[0]
		assert.Equal(t, [2]any{"vllm", "llm"}, [2]any{up.Labels[attr.Engine], up.Labels[attr.Namespace]})
		_, unrecognized = f.Owned()
		assert.Zero(t, unrecognized)
	})
}

func TestAnOptionalTargetIsDownOnlyOnceItHasServed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, 0, 1)
		worker := f.serve("worker", refuses)
		worker.Optional = true
		f.Put(worker)
		assert.Empty(t, f.pass(3*interval))
		assert.Zero(t, f.logs.Len())

		f.serve("worker", ranks(1))
		require.NotEmpty(t, ups(f.pass(interval), "worker"))
		f.serve("worker", refuses)
		assert.Zero(t, ups(f.pass(interval), "worker")[0].Value)
	})
}
