package proxy

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestABodyThatWasReadMayBeClosedUnderTheTransport(t *testing.T) {
	body := &upload{body: iotest.DataErrReader(strings.NewReader("{}"))}
	_, err := io.ReadFull(body, make([]byte, 2))
	require.NoError(t, err)

	body.body = iotest.ErrReader(http.ErrBodyReadAfterClose)
	_, err = body.Read(make([]byte, 1))
	assert.Equal(t, io.EOF, err)
}
