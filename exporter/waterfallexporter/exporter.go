package waterfallexporter

import (
	"context"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"golang.org/x/time/rate"

	"github.com/phasetree/phasetree/internal/model/spanio"
	"github.com/phasetree/phasetree/internal/view/terminal"
	"github.com/phasetree/phasetree/internal/view/waterfall"
)

const (
	// burst is the seconds' worth drawn at once: engines export every five.
	burst      = 5
	maxWaiting = 10_000
	// drainTimeout keeps a terminal that has stopped reading from holding up shutdown.
	drainTimeout = 2 * time.Second
)

// waterfallExporter draws on a goroutine of its own, so that a slow terminal
// costs drawings and never slows the pipeline.
type waterfallExporter struct {
	wait    time.Duration
	out     io.Writer
	style   waterfall.Style
	limiter *rate.Limiter
	toDraw  chan *spanio.Request
	skipped atomic.Int64

	mu       sync.Mutex
	gatherer *spanio.Gatherer

	stop context.CancelFunc
	done chan struct{}
}

func newExporter(cfg *Config, out io.Writer) *waterfallExporter {
	e := &waterfallExporter{
		wait:    cfg.Wait,
		out:     out,
		style:   waterfall.Style{Color: terminal.Color(out)},
		limiter: rate.NewLimiter(rate.Limit(cfg.MaxPerSecond), burst*cfg.MaxPerSecond),
		toDraw:  make(chan *spanio.Request, burst*cfg.MaxPerSecond),
		done:    make(chan struct{}),
	}
	e.gatherer = spanio.NewGatherer(maxWaiting, e.offer)
	return e
}

func (e *waterfallExporter) consume(_ context.Context, td ptrace.Traces) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.gatherer.Add(td, time.Now())
	e.gatherer.ReleaseWhole()
	return nil
}

func (e *waterfallExporter) offer(r *spanio.Request) {
	if e.limiter.Allow() {
		select {
		case e.toDraw <- r:
			return
		default:
		}
	}
	e.skipped.Add(1)
}

func (e *waterfallExporter) start(context.Context, component.Host) error {
	var ctx context.Context
	ctx, e.stop = context.WithCancel(context.Background())
	go e.run(ctx)
	return nil
}

func (e *waterfallExporter) run(ctx context.Context) {
	defer close(e.done)
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case r := <-e.toDraw:
			fmt.Fprint(e.out, e.style.Draw(r))
		case now := <-ticker.C:
			e.catchUp(now.Add(-e.wait))
		case <-ctx.Done():
			e.catchUp(time.Now())
			return
		}
	}
}

// catchUp draws the requests that have waited since the given time, and says how many were skipped.
func (e *waterfallExporter) catchUp(since time.Time) {
	e.mu.Lock()
	e.gatherer.ReleaseUntil(since)
	e.mu.Unlock()
	for range len(e.toDraw) {
		fmt.Fprint(e.out, e.style.Draw(<-e.toDraw))
	}
	if n := e.skipped.Swap(0); n > 0 {
		fmt.Fprintf(e.out, "… %d requests skipped: they came faster than they can be drawn\n\n", n)
	}
}

func (e *waterfallExporter) shutdown(ctx context.Context) error {
	if e.stop == nil {
		return nil
	}
	e.stop()
	select {
	case <-e.done:
	case <-ctx.Done():
	case <-time.After(drainTimeout):
	}
	return nil
}
