package testbed

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// Until repeats a check until it passes.
func Until(tb testing.TB, check func(*assert.CollectT)) {
	tb.Helper()
	require.EventuallyWithT(tb, check, Patience, 200*time.Millisecond)
}

// Get returns a page that must have status 200.
func Get(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	return do(http.DefaultClient, request)
}

// AwaitPage waits until a page has status 200.
func AwaitPage(tb testing.TB, url string) {
	tb.Helper()
	Until(tb, func(c *assert.CollectT) {
		_, err := Get(tb.Context(), url)
		assert.NoError(c, err)
	})
}

// Export sends batches to an OTLP/HTTP server's base URL, until one is refused.
func Export(ctx context.Context, client *http.Client, url string, batches ...ptrace.Traces) error {
	for _, batch := range batches {
		body, err := new(ptrace.ProtoMarshaler).MarshalTraces(batch)
		if err != nil {
			return err
		}
		if err := Post(ctx, client, url+"/v1/traces", "application/x-protobuf", body); err != nil {
			return err
		}
	}
	return nil
}

// Post sends a body that must be answered with status 200.
func Post(ctx context.Context, client *http.Client, url, contentType string, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", contentType)
	_, err = do(client, request)
	return err
}

func do(client *http.Client, request *http.Request) ([]byte, error) {
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s: %s", request.URL, response.Status, body)
	}
	return body, err
}
