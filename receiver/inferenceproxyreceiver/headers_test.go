package inferenceproxyreceiver

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

func TestOnlyNamedHeadersAreRecordedAndACallCountsAsActive(t *testing.T) {
	answer := make(chan struct{})
	r := start(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, token)
		_ = http.NewResponseController(w).Flush()
		<-answer
		_, _ = io.WriteString(w, finish)
	}, func(r *rig) { r.cfg.RecordHeaders = []string{"X-Tenant", "x-long", "x-absent"} })
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+r.cfg.Endpoint+chat, strings.NewReader(prompt))
	require.NoError(t, err)
	request.Header = http.Header{"X-Tenant": {"acme"}, "X-Long": {strings.Repeat("x", 513)}, "X-Other": {"a"}}
	response, err := r.client.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	active, err := r.telemetry.GetMetric("otelcol_inference_proxy_requests_active")
	close(answer)
	require.NoError(t, err)
	assert.EqualValues(t, 1, active.Data.(metricdata.Gauge[int64]).DataPoints[0].Value)
	_, err = io.Copy(io.Discard, response.Body)
	require.NoError(t, err)
	r.stop()

	headers := map[string]string{}
	for key, value := range testbed.Spans(r.spans.AllTraces()...)[0].Attributes().All() {
		if name, ok := strings.CutPrefix(key, attr.HTTPHeader); ok {
			headers[name] = value.Str()
		}
	}
	assert.Equal(t, map[string]string{"x-tenant": "acme"}, headers)
}

func TestCredentialsCannotBeRecorded(t *testing.T) {
	for name, fault := range map[string]string{"authorization": "credentials", "X-Api-Key": "credentials", "X-Tenant: a": "a header's name"} {
		cfg := createDefaultConfig().(*Config)
		cfg.RecordHeaders = []string{name}
		assert.ErrorContains(t, cfg.Validate(), fault)
	}
}
