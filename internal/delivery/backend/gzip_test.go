package backend

import (
	"bytes"
	"compress/gzip"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/encoding"
)

func TestTheStandardLibraryReadsOurGzip(t *testing.T) {
	compressor := encoding.GetCompressor("gzip")
	require.IsType(t, new(fastGzip), compressor)
	// Writers are reused, so one message must leave nothing in the next.
	for _, message := range [][]byte{bytes.Repeat([]byte("prefill"), 100_000), {}, []byte("decode")} {
		var packed bytes.Buffer
		w, err := compressor.Compress(&packed)
		require.NoError(t, err)
		_, err = w.Write(message)
		require.NoError(t, err)
		require.NoError(t, w.Close())

		r, err := gzip.NewReader(&packed)
		require.NoError(t, err)
		got, err := io.ReadAll(r)
		require.NoError(t, err)
		assert.Equal(t, message, got)
	}
}
