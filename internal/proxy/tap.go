package proxy

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/base/jsonpick"
	"github.com/phasetree/phasetree/internal/engine/all"
	"github.com/phasetree/phasetree/internal/engine/reply"
	"github.com/phasetree/phasetree/internal/model/phase"
)

// tap watches one call. It stands in for the reply's body.
type tap struct {
	io.ReadCloser
	call   Call
	now    func() time.Time
	start  time.Time
	reader *reply.Reader
	// drained is set once the reply has been read to its end, good or bad.
	drained bool

	// The transport sends the request from a goroutine that can outlive the handler.
	mu      sync.Mutex
	scanner *jsonpick.Scanner[asked]
	asked   asked
}

// asked is what is learned from a request's body.
type asked struct {
	model    string
	values   reply.Values
	uploaded pcommon.Timestamp
}

func newTap(now func() time.Time, body *upload) *tap {
	t := &tap{now: now, start: now()}
	t.call.Start = pcommon.NewTimestampFromTime(t.start)
	t.scanner = jsonpick.NewScanner(requestFields, &t.asked)
	body.tap = t
	return t
}

// stamp is the time by the monotonic clock, so that a step of the wall clock bends no phase.
func (t *tap) stamp() pcommon.Timestamp { return phase.After(t.call.Start, t.now().Sub(t.start)) }

func (t *tap) sent(p []byte, last bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.scanner.Scan(p)
	if last {
		t.asked.uploaded = t.stamp()
	}
}

func (t *tap) listen(response *http.Response) {
	t.call.Status, t.call.Answered = response.StatusCode, t.stamp()
	t.call.Engine = byServerHeader(response.Header, Engines)
	t.reader = reply.NewReader(replyFields, response.Header)
	t.ReadCloser, response.Body = response.Body, t
}

func (t *tap) Read(p []byte) (int, error) {
	n, err := t.ReadCloser.Read(p)
	if n > 0 {
		t.reader.Feed(p[:n], t.stamp())
	}
	if err != nil {
		t.drained = true
		if err != io.EOF {
			t.call.Break = reply.EngineLeft
		}
	}
	return n, err
}

func (t *tap) finish(ctx context.Context) *Call {
	// A copy, so that a call that waits in a queue holds on to no connection.
	call := t.call
	call.End = t.stamp()
	t.mu.Lock()
	call.RequestedModel, call.Asked, call.Ready = t.asked.model, maps.Clone(t.asked.values), t.asked.uploaded
	t.mu.Unlock()
	if t.reader != nil {
		call.Body = t.reader.Body()
	}
	if call.Engine == nil {
		call.Engine = all.ByName(call.Body.Engine)
	}
	switch {
	case t.drained && call.Break == reply.Unbroken:
	case errors.Is(context.Cause(ctx), ErrShutDown):
		call.Break = reply.ShutDown
	case ctx.Err() != nil, call.Break == reply.Unbroken:
		// With no fault on the engine's side, it was the write that failed.
		call.Break = reply.ClientLeft
	}
	return &call
}

type uploadKey struct{}

func uploadOf(r *http.Request) *upload { return r.Context().Value(uploadKey{}).(*upload) }

// upload stands in for a request's body.
type upload struct {
	body  io.Reader
	tap   *tap // nil if the request is not watched
	ended atomic.Bool
}

func (u *upload) Read(p []byte) (int, error) {
	// The transport looks once more for bytes, perhaps after net/http has closed the body.
	if u.ended.Load() {
		return 0, io.EOF
	}
	n, err := u.body.Read(p)
	if u.tap != nil {
		u.tap.sent(p[:n], err == io.EOF)
	}
	u.ended.Store(err == io.EOF)
	return n, err
}

// Close leaves the body to net/http. Closing it would wait for the rest of the
// upload, and hold back the end of a reply that came early.
func (*upload) Close() error { return nil }

// closeIfEarly marks the header of a reply that starts before the upload has
// ended. In full duplex, net/http cannot reuse a connection whose body was left unread.
func (u *upload) closeIfEarly(header http.Header) {
	if !u.ended.Load() {
		header.Set("Connection", "close")
	}
}
