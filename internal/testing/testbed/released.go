package testbed

import (
	"compress/gzip"
	"io"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

// ReleasedQueues are the queue files that the first release wrote, with the spans in each.
var ReleasedQueues = map[string]int{
	"exporter_otlp_grpc_jaeger_traces": 240,
	"exporter_otlp_http_traces_traces": 240,
	"exporter_kafka__traces":           240,
}

// ReleasedQueue returns one of those files.
func ReleasedQueue(tb testing.TB, name string) []byte {
	tb.Helper()
	file, err := os.Open(Path(tb, "testdata", "queues", name+".gz"))
	require.NoError(tb, err)
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	require.NoError(tb, err)
	data, err := io.ReadAll(unzipped)
	require.NoError(tb, err)
	return data
}
