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

// Buffers are powers of two. These are their exponents.
const (
	smallestBuffer = 14
	// largestFirstBuffer is all that a declared length gets before its bytes have come.
	largestFirstBuffer = 18
	largestPooled      = 22
)

var buffers [largestPooled + 1]sync.Pool

func newBuffer(exponent int) []byte {
	if exponent <= largestPooled {
		if pooled, ok := buffers[exponent].Get().(*[]byte); ok {
			return (*pooled)[:0]
		}
	}
	return make([]byte, 0, 1<<exponent)
}

func recycle(buffer []byte) {
	if cap(buffer) > 0 && cap(buffer) <= 1<<largestPooled {
		buffers[bits.Len(uint(cap(buffer)))-1].Put(&buffer)
	}
}

// read makes all of r the call's body, and pays for it as it grows, on top of
// what r itself holds. The declared length may be negative, or untrue.
func (c *call) read(ctx context.Context, r io.Reader, declared int64, readerHolds int) *refusal {
	exponent := min(max(bits.Len64(uint64(max(declared, 0))), smallestBuffer), largestFirstBuffer)
	c.body = nil
	for reported := 0; ; {
		if len(c.body) == cap(c.body) {
			if why := c.hold(readerHolds + 1<<exponent); why != nil {
				return why
			}
			grown := append(newBuffer(exponent), c.body...)
			recycle(c.body)
			c.body = grown
			exponent++
		}
		n, err := r.Read(c.body[len(c.body):cap(c.body)])
		c.body = c.body[:len(c.body)+n]
		switch {
		case len(c.body) > c.gate.maxWeight:
			return tooHeavy(c.gate.maxWeight)
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return c.explain(readFailure(ctx, err))
		case len(c.body)-reported >= (callOverhead+cap(c.body))/64: // A trickle is no progress.
			reported = len(c.body)
			c.progress()
		}
	}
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
