package scrape

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"syscall"

	"github.com/phasetree/phasetree/internal/scrape/page"
)

// Reason is the kind of a failure, from a closed set.
type Reason string

// The reasons.
const (
	Refused      Reason = "refused"
	Unreachable  Reason = "unreachable"
	Timeout      Reason = "timeout"
	Certificate  Reason = "certificate"
	Unauthorized Reason = "unauthorized"
	NoPage       Reason = "no_page"
	ServerError  Reason = "server_error"
	Malformed    Reason = "malformed"
	CutOff       Reason = "cut_off"
	TooLarge     Reason = "too_large"
)

var remedies = map[Reason]string{
	Refused:      "start the server, or correct the endpoint's host and port",
	Unreachable:  "check the endpoint's scheme, host and port, and that the network lets the collector reach it",
	Timeout:      "check that the server is alive and not firewalled; if it is only slow, raise scrape::timeout and collection_interval",
	Certificate:  "name the server's certificate authority in scrape::tls::ca_file",
	Unauthorized: "give the server's API key in scrape::headers or scrape::auth",
	NoPage:       "turn on the engine's metrics, or give their port and path in the endpoint; `phasetree doctor` names the flags",
	ServerError:  "wait until the server has loaded its model, or look in its log",
	Malformed:    "check that the endpoint is a Prometheus page in the text or OpenMetrics format",
	CutOff:       "check whether the server is being killed, or a proxy in between cuts replies short",
	TooLarge:     "if a page of this size is expected, raise max_page_bytes or max_series",
}

// closed reports whether no server seems to be there. Behind a port forwarder,
// such as Docker's, a connection is reset instead of refused.
func (r Reason) closed() bool { return r == Refused || r == Unreachable }

// Failure is why a page could not be read.
type Failure struct {
	Reason Reason
	Err    error
}

func (f *Failure) Error() string { return f.Err.Error() }

// at names the path that failed, and not the rest of its address, which may hold a key.
func (f *Failure) at(u *url.URL) *Failure {
	return &Failure{f.Reason, fmt.Errorf("GET %s: %w", u.Path, f.Err)}
}

// Remedy says what to do about it.
func (f *Failure) Remedy() string { return remedies[f.Reason] }

// Answered reports whether the server itself replied.
func (f *Failure) Answered() bool {
	return !f.Reason.closed() && f.Reason != Timeout && f.Reason != Certificate
}

func transportFailure(err error) *Failure {
	var certificate *tls.CertificateVerificationError
	var timeout interface{ Timeout() bool }
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return &Failure{Refused, err}
	case errors.Is(err, context.DeadlineExceeded), errors.As(err, &timeout) && timeout.Timeout():
		return &Failure{Timeout, err}
	case errors.As(err, &certificate):
		return &Failure{Certificate, err}
	case errors.Is(err, io.ErrUnexpectedEOF):
		return &Failure{CutOff, err}
	default:
		return &Failure{Unreachable, err}
	}
}

func statusFailure(status int) *Failure {
	err := fmt.Errorf("status %d %s", status, http.StatusText(status))
	switch {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return &Failure{Unauthorized, err}
	case status < http.StatusInternalServerError || status == http.StatusNotImplemented:
		return &Failure{NoPage, err}
	default:
		return &Failure{ServerError, err}
	}
}

func pageFailure(err error, maxSeries int) *Failure {
	switch {
	case errors.Is(err, page.ErrCutOff):
		return &Failure{CutOff, err}
	case errors.Is(err, page.ErrTooManySeries):
		return &Failure{TooLarge, fmt.Errorf("%w: over %d", err, maxSeries)}
	default:
		return &Failure{Malformed, err}
	}
}
