package intake

import (
	"bytes"
	"crypto/x509"
	"encoding/binary"
	"encoding/pem"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/config/configcompression"
	"go.opentelemetry.io/collector/config/confighttp"
	"go.opentelemetry.io/collector/config/configopaque"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/phasetree/phasetree/internal/testing/testbed"
)

func post(t *testing.T, client *http.Client, url string, body io.Reader, headers ...string) *http.Response {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url+"/v1/traces", body)
	require.NoError(t, err)
	request.Header.Set("Content-Type", protoType)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := client.Do(request)
	require.NoError(t, err)
	t.Cleanup(client.CloseIdleConnections)
	return response
}

func codeOf(t *testing.T, client *http.Client, url string, body []byte, headers ...string) int {
	t.Helper()
	response := post(t, client, url, bytes.NewReader(body), headers...)
	require.NoError(t, response.Body.Close())
	return response.StatusCode
}

func TestAnswersAreTheStockReceivers(t *testing.T) {
	t.Parallel()
	for _, err := range []error{nil, errors.New("full"), consumererror.NewPermanent(errors.New("bad")), status.Error(codes.ResourceExhausted, "slow down")} {
		answers := map[kind][]int{}
		for _, k := range []kind{own, unguarded} {
			r, client := start(t, k, usual(), consumertest.NewErr(err)), &http.Client{Transport: new(http.Transport)}
			url := "http://" + r.http
			answers[k] = []int{
				int(status.Code(testbed.GRPCSender(t, r.grpc)(t.Context(), spanOf(1)))),
				int(status.Code(testbed.GRPCSender(t, r.grpc)(t.Context(), []byte{}))),
				codeOf(t, client, url, spanOf(1)),
				codeOf(t, client, url, nil),
				codeOf(t, client, url+"/other", spanOf(1)),
				codeOf(t, client, url, spanOf(1), "Content-Type", "text/plain"),
				codeOf(t, client, url, spanOf(1), "Content-Encoding", "gzip"),
				codeOf(t, client, url, spanOf(1), "Content-Encoding", "unknown"),
			}
		}
		assert.Equal(t, answers[unguarded], answers[own], err)
	}
}

func TestEveryCompression(t *testing.T) {
	t.Parallel()
	sink, body := new(consumertest.TracesSink), spanOf(600_000)
	r := start(t, own, usual(), sink)
	for _, name := range []string{"gzip", "zstd", "snappy"} {
		require.NoError(t, testbed.GRPCSender(t, r.grpc, grpc.UseCompressor(name))(t.Context(), body), name)
	}
	for _, name := range []configcompression.Type{"gzip", "zstd", "snappy", "zlib", "lz4"} {
		cfg := confighttp.ClientConfig{Compression: name}
		client, err := cfg.ToClient(t.Context(), nil, componenttest.NewNopTelemetrySettings())
		require.NoError(t, err)
		assert.Equal(t, http.StatusOK, codeOf(t, client, "http://"+r.http, body), name)
	}
	for _, s := range testbed.Spans(sink.AllTraces()...) {
		assert.Len(t, s.Name(), 600_000)
	}
	assert.Equal(t, 8, sink.SpanCount())

	statesTooMuch := append(binary.AppendUvarint(nil, 1<<30), make([]byte, 20)...)
	assert.Equal(t, http.StatusRequestEntityTooLarge, codeOf(t, &http.Client{Transport: new(http.Transport)}, "http://"+r.http, statesTooMuch, "Content-Encoding", "snappy"))
	r.settles(t, map[Reason]int{TooLarge: 1})
}

func TestAuthenticationAndHTTP2OverTLS(t *testing.T) {
	t.Parallel()
	peer := httptest.NewUnstartedServer(nil) // for its certificate, and a client that trusts it
	peer.EnableHTTP2 = true
	peer.StartTLS()
	defer peer.Close()
	key, err := x509.MarshalPKCS8PrivateKey(peer.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)

	sink := new(consumertest.TracesSink)
	r := start(t, own, NewBudget(1024, 2*time.Second), sink, func(cfg *otlpreceiver.Config) {
		server := &cfg.Protocols.HTTP.Get().ServerConfig
		secure := server.TLS.GetOrInsertDefault()
		secure.CertPem = configopaque.String(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: peer.Certificate().Raw}))
		secure.KeyPem = configopaque.String(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
		server.Auth.GetOrInsertDefault().Config.AuthenticatorID = gateID
		cfg.Protocols.GRPC.Get().Auth.GetOrInsertDefault().AuthenticatorID = gateID
	})
	overGRPC, url := testbed.GRPCSender(t, r.grpc), "https://"+r.http
	assert.Equal(t, codes.Unauthenticated, status.Code(overGRPC(t.Context(), spanOf(1))))
	assert.Equal(t, http.StatusUnauthorized, codeOf(t, peer.Client(), url, spanOf(1)))
	assert.Zero(t, sink.SpanCount())
	require.NoError(t, overGRPC(metadata.AppendToOutgoingContext(t.Context(), "key", "k"), spanOf(1)))
	assert.Equal(t, http.StatusOK, codeOf(t, peer.Client(), url, spanOf(1), "Key", "k"))

	never, _ := io.Pipe()
	response := post(t, peer.Client(), url, never, "Key", "k")
	require.NoError(t, response.Body.Close())
	assert.Equal(t, [2]int{2, http.StatusServiceUnavailable}, [2]int{response.ProtoMajor, response.StatusCode})
	r.settles(t, map[Reason]int{Incomplete: 1, Unauthenticated: 2})
}
