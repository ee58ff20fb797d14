package proxy

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func TestBytesAfterAReplyAreNotLogged(t *testing.T) {
	engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := w.(http.Hijacker).Hijack()
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}a secret")
	}))
	defer engine.Close()
	lines := make(logLines, 1)
	defer log.SetOutput(log.Writer())
	log.SetOutput(lines)

	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, engine.URL, http.NoBody)
	require.NoError(t, err)
	response, err := NewTransport().RoundTrip(request)
	require.NoError(t, err)
	defer response.Body.Close()
	_, err = io.ReadAll(response.Body)
	require.NoError(t, err)
	assert.NotContains(t, <-lines, "secret")
}
