package testbed

import (
	"context"
	"encoding/json"
	"net/url"
	"testing"
	"time"

	"github.com/prometheus/common/model"
)

// Prometheus is a real Prometheus 3 that takes remote writes and OTLP, and keeps exemplars.
type Prometheus struct{ URL string }

// StartPrometheus starts a Prometheus that ends with the test.
func StartPrometheus(tb testing.TB, config string, flags ...string) Prometheus {
	tb.Helper()
	address := FreeAddress(tb)
	Start(tb, nil, Tool(tb, "prometheus3"), append(flags,
		"--config.file", WriteFile(tb, "prometheus.yml", config), "--storage.tsdb.path", tb.TempDir(),
		"--web.listen-address", address, "--web.enable-remote-write-receiver", "--web.enable-otlp-receiver",
		"--enable-feature=exemplar-storage")...)
	AwaitPage(tb, "http://"+address+"/-/ready")
	return Prometheus{"http://" + address}
}

// Query evaluates an expression at an instant.
func (p Prometheus) Query(ctx context.Context, expr string, at time.Time) (model.Vector, error) {
	data, err := PrometheusAPI[struct{ Result model.Vector }](ctx, p, "query", url.Values{"query": {expr}, "time": {at.Format(time.RFC3339Nano)}})
	return data.Result, err
}

// PrometheusAPI returns the data of a reply from under /api/v1/.
func PrometheusAPI[Data any](ctx context.Context, p Prometheus, path string, query url.Values) (Data, error) {
	var reply struct{ Data Data }
	body, err := Get(ctx, p.URL+"/api/v1/"+path+"?"+query.Encode())
	if err == nil {
		err = json.Unmarshal(body, &reply)
	}
	return reply.Data, err
}
