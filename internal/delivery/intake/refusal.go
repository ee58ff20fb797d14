package intake

import (
	"fmt"
	"net/http"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Reason is what a refusal is counted as.
type Reason string

// A retry can help with Busy and Incomplete alone.
const (
	TooLarge   Reason = "too_large"
	Malformed  Reason = "malformed"
	Busy       Reason = "busy"
	Incomplete Reason = "incomplete"
	// Unauthenticated is counted for the stock authenticator, which counts nothing.
	Unauthenticated Reason = "unauthenticated"
)

type refusal struct {
	reason  Reason
	message string
}

var (
	errBusy      = &refusal{Busy, "too much data is being handled at once; retry later"}
	errStopping  = &refusal{Busy, "the collector is stopping; retry later"}
	errStalled   = &refusal{Incomplete, "the upload stalled while other requests needed its memory; retry"}
	errBrokenOff = &refusal{Incomplete, "the upload broke off; retry"}
	errNotProto  = &refusal{Malformed, "the request is not valid protobuf; check the sender's protocol and content type"}
	errNotJSON   = &refusal{Malformed, "the request is not one whole OTLP document in JSON; send one document in each request"}
	errNotOne    = &refusal{Malformed, "an Export call must hold exactly one whole message"}
	errTooDeep   = &refusal{TooLarge, fmt.Sprintf("a value is nested over %d messages deep, which is 32 maps or 49 arrays; flatten it", maxDepth)}
)

func tooHeavy(limit int) *refusal {
	return &refusal{TooLarge, fmt.Sprintf("the request would take over %d MiB once decoded; send fewer spans, events or attributes in one batch", limit>>20)}
}

func tooLong(setting string, limit int64) *refusal {
	return &refusal{TooLarge, fmt.Sprintf("the request is longer than %s allows, %d bytes; send smaller batches, or raise that", setting, limit)}
}

func undecodable(err error) *refusal {
	return &refusal{Malformed, "the request cannot be decoded: " + err.Error()}
}

func (r *refusal) status() *status.Status {
	if r.reason == Busy || r.reason == Incomplete {
		return status.New(codes.Unavailable, r.message)
	}
	return status.New(codes.InvalidArgument, r.message)
}

func (r *refusal) httpCode() int {
	if r.reason == TooLarge && r != errTooDeep {
		return http.StatusRequestEntityTooLarge
	}
	return httpCode(r.status().Code())
}

// httpCode keeps what OTLP says of retrying.
func httpCode(code codes.Code) int {
	switch code {
	case codes.Canceled, codes.DeadlineExceeded, codes.Aborted, codes.OutOfRange, codes.Unavailable, codes.DataLoss:
		return http.StatusServiceUnavailable
	case codes.ResourceExhausted:
		return http.StatusTooManyRequests
	case codes.InvalidArgument:
		return http.StatusBadRequest
	case codes.Unauthenticated:
		return http.StatusUnauthorized
	case codes.PermissionDenied:
		return http.StatusForbidden
	case codes.Unimplemented:
		return http.StatusNotFound
	default:
		return http.StatusInternalServerError
	}
}
