package admit

import (
	"bytes"
	"context"
	"errors"
	"io"
	"mime"
	"net/http"
	"slices"
	"sync"

	"go.opentelemetry.io/collector/extension/extensionmiddleware"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

const maxPooled = 1 << 20

var buffers = sync.Pool{New: func() any { return new(make([]byte, 0, small)) }}

// Paths says which signal the OTLP/HTTP server takes where.
type Paths struct{ Traces, Metrics, Logs string }

// HTTP is the gate as the middleware of an OTLP/HTTP server, where it comes
// after authentication and decompression.
func (g *Gate) HTTP(paths Paths) extensionmiddleware.GetHTTPHandlerFunc {
	byPath := map[string]*shape{paths.Traces: traces, paths.Metrics: metrics, paths.Logs: logs}
	wrap := func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if s := byPath[r.URL.Path]; s == nil || r.ContentLength > 0 && r.ContentLength <= small {
				next.ServeHTTP(w, r)
			} else {
				g.serve(w, r, s, next)
			}
		})
	}
	return func(context.Context) (extensionmiddleware.WrapHTTPHandlerFunc, error) {
		return func(_ context.Context, next http.Handler) (http.Handler, error) { return wrap(next), nil }, nil
	}
}

func (g *Gate) serve(w http.ResponseWriter, r *http.Request, s *shape, next http.Handler) {
	t := ticket{gate: g}
	defer t.release()
	buffer := buffers.Get().(*[]byte)
	defer func() {
		if cap(*buffer) <= maxPooled {
			buffers.Put(buffer)
		}
	}()

	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")) // The receiver answers a bad one.
	isJSON := mediaType == "application/json"
	err := t.read(r.Body, buffer)
	switch {
	case err != nil:
	case isJSON:
		err = t.admitJSON(*buffer)
	case mediaType == "application/x-protobuf":
		err = t.admitProto(*buffer, s)
	}
	if err != nil {
		g.count(r.Context(), err)
		refuse(w, err, isJSON)
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(*buffer))
	next.ServeHTTP(w, r)
}

// read pays for the buffer as it grows, so that many large bodies at once are refused early.
func (t *ticket) read(body io.Reader, buffer *[]byte) error {
	for *buffer = (*buffer)[:0]; ; {
		if size := len(*buffer); size == cap(*buffer) {
			if err := t.take(size); err != nil {
				return err
			}
			*buffer = slices.Grow(*buffer, size)
		}
		n, err := body.Read((*buffer)[len(*buffer):cap(*buffer)])
		*buffer = (*buffer)[:len(*buffer)+n]
		if errors.Is(err, io.EOF) {
			return nil
		} else if _, tooLong := errors.AsType[*http.MaxBytesError](err); tooLong {
			return errTooLong
		} else if err != nil {
			return err
		}
	}
}

// refuse answers as OTLP/HTTP asks: with a status message in the request's own encoding.
func refuse(w http.ResponseWriter, err error, isJSON bool) {
	marshal, mediaType := proto.Marshal, "application/x-protobuf"
	if isJSON {
		marshal, mediaType = protojson.Marshal, "application/json"
	}
	code := http.StatusBadRequest
	switch {
	case errors.Is(err, errBusy):
		code = http.StatusServiceUnavailable
		w.Header().Set("Retry-After", "1")
	case errors.Is(err, errTooHeavy), errors.Is(err, errTooLong):
		code = http.StatusRequestEntityTooLarge
	}
	body, _ := marshal(status.New(codeOf(err), err.Error()).Proto()) // With no body the code still says it.
	w.Header().Set("Content-Type", mediaType)
	w.WriteHeader(code)
	_, _ = w.Write(body) // The sender may have gone.
}
