package lmdeploy_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/testing/pagetest"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

func TestGoldenPages(t *testing.T) { pagetest.Golden(t) }

func TestATotalThatIsTypedAsAGauge(t *testing.T) {
	pagetest.Map(t, testbed.Page(t, "lmdeploy")).Is(1, metric.RequestsFinished, "error")
}

func TestRenamedItIsNotTakenForVLLM(t *testing.T) {
	page := testbed.Page(t, "lmdeploy")
	assert.Equal(t, pagetest.Map(t, page).String(), pagetest.Map(t, strings.ReplaceAll(page, "lmdeploy:", "acme:")).String())
}

func TestClientsThatLeftDoNotWait(t *testing.T) {
	var server pagetest.Server
	for _, c := range []struct{ routed, shown, waiting float64 }{{0, 3, 0}, {1, 3, 0}, {4, 10, 7}, {2, 5, 0}, {4, 6, 1}, {4, 2, 0}} {
		server.Map(t, fmt.Sprintf(`lmdeploy:num_api_requests_routed{model_name="m"} %v
lmdeploy:num_api_requests_waiting{model_name="m"} %v
`, c.routed, c.shown)).Is(c.waiting, metric.RequestsWaiting)
	}
}
