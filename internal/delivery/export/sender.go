package export

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/client"
	"go.uber.org/zap"

	"github.com/phasetree/phasetree/internal/base/outage"
	"github.com/phasetree/phasetree/internal/delivery/backend"
)

const (
	// large is a size that no backend's limit is under.
	large = 64 << 10
	// longestSearch is more refusals in a row than it takes to find one bad span.
	longestSearch = 24
)

// refusalsBeforeSplit lets a passing fault pass. In the end any refusal leads
// to a split, since some proxies answer a large body with a reset or a timeout.
var refusalsBeforeSplit = [...]int{backend.Invalid: 1, backend.TooLarge: 1, backend.Unclear: 2, backend.Throttled: 2, backend.Unavailable: 4}

// sender brings batches to a backend, whatever it takes. It is safe for concurrent use.
type sender struct {
	client    backend.Client
	pacer     *pacer
	telemetry *telemetry
	logger    *zap.Logger
	outage    *outage.Log
	maxSize   int
	// limit is the size of request that the backend seems to take.
	limit    atomic.Int64
	refusals atomic.Int64 // in a row
	controls controls

	mu       sync.Mutex
	evidence evidence
}

// deliver returns nil once each span has been taken, or counted as lost. Only ctx stops it sooner.
func (s *sender) deliver(ctx context.Context, todo []batch) error {
	for len(todo) > 0 {
		b := todo[0]
		if limit := int(s.limit.Load()); b.len() > 1 && b.size() > limit {
			// Under a huge resource, the parts would be no smaller and many times as much.
			if b = b.indexed(); b.shared() < b.size()*9/10 {
				todo = splitFirst(todo, b)
				continue
			}
		}
		refusal, err := s.try(ctx, b)
		if err != nil {
			return err
		}
		if refusal == nil {
			todo = todo[1:]
			continue
		}
		b.refusals++
		todo[0] = b
		switch {
		case b.len() > 1 && b.refusals >= refusalsBeforeSplit[refusal.Cause]:
			if refusal.Cause == backend.TooLarge || refusal.Cause == backend.Throttled {
				s.limit.Store(min(s.limit.Load(), int64(max(large, b.size()/2))))
			}
			todo = splitFirst(todo, b)
		case b.len() == 1 && s.suspects(b, refusal):
			if todo, err = s.judgeFirst(ctx, todo, refusal); err != nil {
				return err
			}
		case b.len() == 1 && b.refusals > refusalsBeforeSplit[backend.Unavailable] && b.size() >= large:
			todo = append(todo[1:], b) // It may be the trouble, so the others go first.
		}
	}
	return nil
}

func splitFirst(todo []batch, b batch) []batch {
	first, second := b.halves()
	todo[0] = second
	return slices.Insert(todo, 0, first)
}

// try sends a batch once, in its turn, and counts it if it is taken. The error is ctx's.
func (s *sender) try(ctx context.Context, b batch) (*backend.Refusal, error) {
	began, err := s.pacer.begin(ctx)
	if err != nil {
		return nil, err
	}
	reply, refusal := s.send(ctx, b)
	if refusal == nil {
		s.pacer.end(began, healthy, 0)
		s.taken(ctx, b, reply)
		return nil, nil
	}
	if ctx.Err() != nil {
		s.pacer.end(began, unknown, 0)
		return nil, ctx.Err()
	}

	o := failing
	switch {
	case refusal.Cause == backend.Throttled && b.size() <= s.maxSize && (b.len() > 1 || b.size() < large):
		s.note(func(e *evidence) { e.throttled = time.Now() })
	case refusal.Cause == backend.Unavailable, refusal.Cause == backend.Throttled:
	case s.refusals.Add(1) <= longestSearch:
		o = unknown
	case s.sendControl(ctx, false) == nil:
		o = healthy
	}
	if o == failing {
		s.outage.Note(refusal)
	}
	s.pacer.end(began, o, refusal.RetryAfter)
	return refusal, nil
}

func (s *sender) send(ctx context.Context, b batch) (backend.Reply, *backend.Refusal) {
	if b.metadata != "" {
		ctx = client.NewContext(ctx, client.Info{Metadata: b.metadata.Client()})
	}
	reply, err := s.client.Send(ctx, b.encode())
	if err != nil {
		return reply, backend.RefusalOf(err)
	}
	s.refusals.Store(0)
	return reply, nil
}

func (s *sender) taken(ctx context.Context, b batch, reply backend.Reply) {
	s.outage.Note(nil)
	rejected := int(min(max(reply.Rejected, 0), int64(b.len())))
	s.telemetry.countSent(ctx, b.len()-rejected)
	if rejected > 0 || reply.Message != "" {
		s.telemetry.countLost(ctx, reasonRejected, rejected)
		s.logger.Warn("The backend took a request only in part, or with a warning", zap.Int("lost_spans", rejected), zap.String("message", reply.Message))
	}
	if rejected == 0 {
		s.controls.took(b)
	}
	if b.refusals > 0 {
		s.note(func(e *evidence) { e.erratic = time.Now() })
	}
	if limit := s.limit.Load(); int64(b.size()) >= limit/4 {
		s.limit.CompareAndSwap(limit, min(int64(s.maxSize), limit+limit/16))
	}
}
