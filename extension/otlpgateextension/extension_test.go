package otlpgateextension

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/metric/metricdata/metricdatatest"

	"github.com/phasetree/phasetree/extension/otlpgateextension/internal/metadatatest"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

func TestAllFaultsOfAConfigAreReported(t *testing.T) {
	require.NoError(t, createDefaultConfig().(*Config).Validate())
	err := (&Config{TracesURLPath: "spans"}).Validate()
	for _, want := range []string{"memory_limit_mib is 0", "upload_timeout is 0s", `traces_url_path is "spans"`} {
		assert.ErrorContains(t, err, want)
	}
}

func TestTheSettingsReachTheMiddleware(t *testing.T) {
	cfg, telemetry := createDefaultConfig().(*Config), componenttest.NewTelemetry()
	cfg.MemoryLimitMiB, cfg.LogsURLPath = 30, "/records"
	extension, err := create(t.Context(), metadatatest.NewSettings(telemetry), cfg)
	require.NoError(t, err)
	wrap, err := extension.(*gateExtension).GetHTTPHandler(t.Context())
	require.NoError(t, err)
	handler, err := wrap(t.Context(), http.NotFoundHandler())
	require.NoError(t, err)
	server := httptest.NewServer(handler)
	defer server.Close()

	heavy := []byte(`{"resourceLogs":[` + strings.Repeat("{},", 100_000) + "{}]}")
	require.ErrorContains(t, testbed.Post(t.Context(), server.Client(), server.URL+"/records", "application/json", heavy), "over 10 MiB")
	require.ErrorContains(t, testbed.Post(t.Context(), server.Client(), server.URL+"/v1/logs", "application/json", heavy), "404")
	metadatatest.AssertEqualOtlpGateRefusals(t, telemetry,
		[]metricdata.DataPoint[int64]{{Value: 1, Attributes: attribute.NewSet(attribute.String("reason", "too_large"))}}, metricdatatest.IgnoreTimestamp())
	require.NoError(t, telemetry.Shutdown(t.Context()))
}
