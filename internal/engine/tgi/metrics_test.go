package tgi_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/testing/pagetest"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

func TestGoldenPages(t *testing.T) { pagetest.Golden(t) }

func TestFailuresByCause(t *testing.T) {
	pagetest.Map(t, testbed.Page(t, "tgi")).Is(3, metric.RequestsFinished, "error")
	got := pagetest.Map(t, `tgi_request_failure{err="overloaded"} 5
tgi_request_failure{err="dropped"} 2
tgi_request_failure{err="generation"} 1
`)
	assert.Equal(t, map[string]float64{"rejected": 5, "aborted": 2, "error": 1}, got.Outcomes())
}
