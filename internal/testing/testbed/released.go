package testbed

import (
	"compress/gzip"
	"encoding/json"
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

// Record is a record of a Kafka topic.
type Record struct{ Key, Value []byte }

// ReleasedWithoutPhases are the captures that ReleasedRecords hold with no phases yet.
var ReleasedWithoutPhases = []string{"sglang/unified-level1.otlp.jsonl", "tgi/requests.otlp.jsonl", "triton/llm.otlp.jsonl"}

// ReleasedRecords returns what the first release left in a topic.
func ReleasedRecords(tb testing.TB) (records []Record) {
	tb.Helper()
	for _, line := range readLines(tb, Path(tb, "testdata", "topics", "records.jsonl.gz")) {
		var record Record
		require.NoError(tb, json.Unmarshal(line, &record))
		records = append(records, record)
	}
	return records
}
