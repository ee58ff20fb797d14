// Package admit weighs OTLP requests before they are decoded.
//
// Two bytes on the wire can be a span of over 200 in memory, and gzip packs
// ten million of them into 19 kB. The memory limiter sees a request only once
// it is decoded, which is too late.
package admit

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/collector/component"
	"google.golang.org/grpc/codes"
)

const (
	// MaxBody is the default limit on an OTLP/HTTP body. The stock 20 MiB is too
	// little for Triton, whose full batch of 1,000-token streams takes 34 MB.
	MaxBody = 40 << 20
	// maxRequest is the most that one request may weigh. Such a batch weighs about 100 MiB.
	maxRequest = 128 << 20
	// maxInFlight is the most that all requests being handled may weigh together.
	maxInFlight = 192 << 20
	// maxUnweighed is further room for requests that are simply taken to be as
	// heavy as their length allows, which spares a usual one the weighing.
	maxUnweighed    = 64 << 20
	heaviestPerByte = 128
	// small is the size up to which a request cannot weigh enough to matter.
	small = 16 << 10
)

var (
	errTooHeavy  = fmt.Errorf("the request would take over %d MiB once decoded; send fewer spans, events or attributes in one batch", maxRequest>>20)
	errTooLong   = errors.New("the request is longer than max_request_body_size; send smaller batches, or raise that")
	errTooDeep   = fmt.Errorf("the request is nested over %d deep; flatten its attribute values", maxDepth)
	errMalformed = errors.New("the request is not valid protobuf; check the sender's protocol and content type")
	errBusy      = errors.New("too much data is being handled at once; retry later")
)

// codeOf gives a retryable code only where a retry can help.
func codeOf(err error) codes.Code {
	if errors.Is(err, errBusy) {
		return codes.Unavailable
	}
	return codes.InvalidArgument
}

// Gate is a middleware extension for both of the OTLP receiver's servers.
type Gate struct {
	component.StartFunc
	component.ShutdownFunc
	refused             func(ctx context.Context, reason string)
	inFlight, unweighed atomic.Int64
	// undecoded holds the bytes of gRPC messages, by message, from the codec to the interceptor.
	undecoded sync.Map
}

// NewGate makes a gate that reports each refusal as too_large, malformed or busy.
func NewGate(refused func(ctx context.Context, reason string)) *Gate { return &Gate{refused: refused} }

func (g *Gate) count(ctx context.Context, err error) {
	switch {
	case errors.Is(err, errBusy):
		g.refused(ctx, "busy")
	case errors.Is(err, errTooHeavy), errors.Is(err, errTooLong), errors.Is(err, errTooDeep):
		g.refused(ctx, "too_large")
	default:
		g.refused(ctx, "malformed")
	}
}

// ticket is one request's share of the gate.
type ticket struct {
	gate              *Gate
	weight, unweighed int64
}

// admitProto takes the room for a request in protobuf.
func (t *ticket) admitProto(data []byte, s *shape) error {
	if worst := heaviestPerByte * len(data); reserve(&t.gate.unweighed, worst, maxUnweighed) {
		t.unweighed += int64(worst)
		return nil
	}
	weight, err := weighProto(data, s, 0)
	if err != nil {
		return err
	}
	return t.take(weight)
}

func (t *ticket) admitJSON(data []byte) error {
	weight, err := weighJSON(data)
	if err != nil {
		return err
	}
	return t.take(weight)
}

func reserve(used *atomic.Int64, n int, limit int64) bool {
	for {
		before := used.Load()
		if before+int64(n) > limit {
			return false
		}
		if used.CompareAndSwap(before, before+int64(n)) {
			return true
		}
	}
}

func (t *ticket) take(weight int) error {
	if !reserve(&t.gate.inFlight, weight, maxInFlight) {
		return errBusy
	}
	t.weight += int64(weight)
	return nil
}

func (t *ticket) release() {
	t.gate.inFlight.Add(-t.weight)
	t.gate.unweighed.Add(-t.unweighed)
}
