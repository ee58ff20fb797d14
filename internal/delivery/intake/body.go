package intake

import (
	"context"
	"errors"
	"io"
	"math/bits"
	"net/http"
	"os"
	"sync"
)

const (
	smallestPiece = 16 << 10
	// largestPiece is the most that a body gets before its bytes have come. Long
	// bodies arrive in pieces of this size, so that a refused one leaves no garbage.
	largestPiece = 512 << 10
	// pooledBits is the exponent of the largest buffer that is kept for reuse.
	pooledBits = 22
)

// buffers holds a pool for each power of two.
var buffers [pooledBits + 1]sync.Pool

func newBuffer(size int) []byte {
	exponent := bits.Len(uint(size - 1))
	if exponent > pooledBits {
		return make([]byte, 0, size)
	}
	if pooled, ok := buffers[exponent].Get().(*[]byte); ok {
		return (*pooled)[:0]
	}
	return make([]byte, 0, 1<<exponent)
}

func recycle(buffer []byte) {
	if cap(buffer) > 0 && cap(buffer) <= 1<<pooledBits {
		buffers[bits.Len(uint(cap(buffer)-1))].Put(&buffer)
	}
}

// read makes all of r the call's body, and pays for it as it grows, on top of
// what r itself holds. The declared length may be negative, or untrue.
func (c *call) read(ctx context.Context, r io.Reader, declared int64, readerHolds int) *refusal {
	var pieces [][]byte
	defer func() {
		for _, piece := range pieces {
			recycle(piece)
		}
	}()
	c.body = nil
	length, size := 0, 1<<bits.Len64(uint64(min(max(declared, smallestPiece-1), largestPiece-1)))
	for more := true; more; size = min(4*size, largestPiece) {
		if why := c.hold(readerHolds + length + size); why != nil {
			return why
		}
		piece, err := c.fill(newBuffer(size), r, length)
		pieces, length, more = append(pieces, piece), length+len(piece), err == nil
		if length > c.gate.maxWeight {
			return tooHeavy(c.gate.maxWeight)
		}
		if !more && !errors.Is(err, io.EOF) {
			return c.explain(readFailure(ctx, err))
		}
	}
	if len(pieces) == 1 {
		c.body, pieces = pieces[0], nil
		return nil
	}
	if why := c.hold(readerHolds + 2*length); why != nil {
		return why
	}
	c.body = newBuffer(length)
	for _, piece := range pieces {
		c.body = append(c.body, piece...)
	}
	return nil
}

// fill reads until the piece is full. A trickle, against what came before, is no progress.
func (c *call) fill(piece []byte, r io.Reader, before int) ([]byte, error) {
	for len(piece) < cap(piece) {
		n, err := r.Read(piece[len(piece):cap(piece)])
		piece = piece[:len(piece)+n]
		if err != nil {
			return piece, err
		}
		c.sinceProgress += n
		if c.sinceProgress >= (callOverhead+before+cap(piece))/64 {
			c.progress()
		}
	}
	return piece, nil
}

func readFailure(ctx context.Context, err error) *refusal {
	if long, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return tooLong(httpLimitSetting, long.Limit)
	}
	if ctx.Err() != nil || errors.Is(err, os.ErrDeadlineExceeded) {
		return errBrokenOff
	}
	return undecodable(err)
}

// awaitDecompressor waits for a turn to decompress. The function that ends it may be called twice.
func (b *Budget) awaitDecompressor(ctx context.Context) (done func(), why *refusal) {
	select {
	case b.decompressing <- struct{}{}:
		return sync.OnceFunc(func() { <-b.decompressing }), nil
	case <-ctx.Done():
		return nil, errBusy
	}
}
