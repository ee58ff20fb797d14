//go:build unix

package export_test

import (
	"fmt"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/exporter/otlpexporter"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/phasetree/phasetree/exporter/otlpgrpcexporter"
	"github.com/phasetree/phasetree/internal/testing/testbed"
	"github.com/phasetree/phasetree/internal/testing/workload"
)

// BenchmarkExport times a span's way through the queue to a backend that only
// reads it, in this exporter and in the stock one. Neither compresses.
func BenchmarkExport(b *testing.B) {
	for _, size := range []int{1, 64, 512} {
		for _, c := range []struct {
			name    string
			factory exporter.Factory
		}{{"ours", otlpgrpcexporter.NewFactory()}, {"stock", otlpexporter.NewFactory()}} {
			b.Run(fmt.Sprintf("spans=%d/%s", size, c.name), func(b *testing.B) {
				td := workload.Spec{Engine: "vllm", Requests: size, Tokens: 4}.Batches(size)[0]
				r := start(b, c.factory, b.TempDir(), settings{"endpoint": discard(b), "tls::insecure": true, "compression": "none",
					"sending_queue::batch": settings{"flush_timeout": "200ms", "min_size": 500_000, "max_size": 4_000_000}})
				before, sent := cpuTime(b), 0
				for ; b.Loop(); sent += size {
					require.NoError(b, r.ConsumeTraces(b.Context(), td))
				}
				require.Eventually(b, func() bool { return r.metric("sent_spans") == sent }, testbed.Patience, 50*time.Millisecond)
				b.ReportMetric(float64(cpuTime(b)-before)/float64(sent), "cpu-ns/span")
			})
		}
	}
}

func discard(b *testing.B) string {
	b.Helper()
	listener, err := new(net.ListenConfig).Listen(b.Context(), "tcp", "127.0.0.1:0")
	require.NoError(b, err)
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		if err := stream.RecvMsg(new(emptypb.Empty)); err != nil {
			return err
		}
		return stream.SendMsg(new(emptypb.Empty))
	}))
	go func() { _ = server.Serve(listener) }() // Stop ends it.
	b.Cleanup(server.Stop)
	return listener.Addr().String()
}

func cpuTime(b *testing.B) time.Duration {
	b.Helper()
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
