package waterfall

import (
	"context"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/pdata/ptrace"
	"golang.org/x/time/rate"

	"github.com/phasetree/phasetree/internal/model/spanio"
	"github.com/phasetree/phasetree/internal/view/terminal"
)

const (
	// burst is the seconds' worth drawn at once: engines export every five.
	burst      = 5
	maxWaiting = 10_000
	// drainTimeout keeps a terminal that has stopped reading from holding up shutdown.
	drainTimeout = 2 * time.Second
)

// Printer draws requests as their spans come. It writes on a goroutine of its
// own, so that a slow terminal costs drawings and never slows the pipeline.
type Printer struct {
	wait    time.Duration
	out     io.Writer
	style   Style
	limiter *rate.Limiter
	toDraw  chan *spanio.Request
	skipped atomic.Int64

	mu       sync.Mutex
	gatherer *spanio.Gatherer

	stop context.CancelFunc
	done chan struct{}
}

// NewPrinter makes a printer that waits so long for late phases, and draws at
// most so many requests a second.
func NewPrinter(out io.Writer, wait time.Duration, perSecond int) *Printer {
	p := &Printer{
		wait:    wait,
		out:     out,
		style:   Style{Color: terminal.Color(out)},
		limiter: rate.NewLimiter(rate.Limit(perSecond), burst*perSecond),
		toDraw:  make(chan *spanio.Request, burst*perSecond),
		done:    make(chan struct{}),
	}
	p.gatherer = spanio.NewGatherer(maxWaiting, p.offer)
	return p
}

// Add takes in a batch of spans.
func (p *Printer) Add(td ptrace.Traces) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.gatherer.Add(td, time.Now())
	p.gatherer.ReleaseWhole()
}

func (p *Printer) offer(r *spanio.Request) {
	if p.limiter.Allow() {
		select {
		case p.toDraw <- r:
			return
		default:
		}
	}
	p.skipped.Add(1)
}

// Start begins the drawing.
func (p *Printer) Start() {
	var ctx context.Context
	ctx, p.stop = context.WithCancel(context.Background())
	go p.run(ctx)
}

func (p *Printer) run(ctx context.Context) {
	defer close(p.done)
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case r := <-p.toDraw:
			fmt.Fprint(p.out, p.style.Draw(r))
		case now := <-ticker.C:
			p.catchUp(now.Add(-p.wait))
		case <-ctx.Done():
			p.catchUp(time.Now())
			return
		}
	}
}

// catchUp draws the requests that have waited since the given time, and says how many were skipped.
func (p *Printer) catchUp(since time.Time) {
	p.mu.Lock()
	p.gatherer.ReleaseUntil(since)
	p.mu.Unlock()
	for range len(p.toDraw) {
		fmt.Fprint(p.out, p.style.Draw(<-p.toDraw))
	}
	if n := p.skipped.Swap(0); n > 0 {
		fmt.Fprintf(p.out, "… %d requests skipped: they came faster than they can be drawn\n\n", n)
	}
}

// Stop draws what is left, if the terminal takes it in time.
func (p *Printer) Stop(ctx context.Context) {
	if p.stop == nil {
		return
	}
	p.stop()
	select {
	case <-p.done:
	case <-ctx.Done():
	case <-time.After(drainTimeout):
	}
}
