package waterfall

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"golang.org/x/time/rate"

	"github.com/phasetree/phasetree/internal/engine/all"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
	"github.com/phasetree/phasetree/internal/model/whole"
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
	toWrite chan string
	skipped atomic.Int64

	mu       sync.Mutex
	gatherer *spanio.Gatherer
	// recent are the requests that late causes may belong to, or name.
	recent *simplelru.LRU[spanio.Key, *seen]
	// unpaired are the legs that await the other one, by their Pair.
	unpaired *simplelru.LRU[uint64, *seen]
	// held are those of them that are not drawn meanwhile, the oldest first.
	held []*seen
	// ready and late are what the gatherer has released. They are drawn only
	// after all of it, since a culprit may come after its victim.
	ready []whole.Request
	late  []*spanio.Request

	stop context.CancelFunc
	done chan struct{}
}

type seen struct {
	*spanio.Request
	at          time.Time
	held, drawn bool
}

// NewPrinter makes a printer that waits so long for late phases or another leg,
// and draws at most so many requests a second.
func NewPrinter(out io.Writer, wait time.Duration, perSecond int) *Printer {
	p := &Printer{
		wait:    wait,
		out:     out,
		limiter: rate.NewLimiter(rate.Limit(perSecond), burst*perSecond),
		toWrite: make(chan string, 2*burst*perSecond), // for each request and its late causes
		done:    make(chan struct{}),
	}
	p.style = Style{Color: terminal.Color(out), IDOf: p.idOf}
	// These fail only for a size under 1.
	p.recent, _ = simplelru.NewLRU[spanio.Key, *seen](maxWaiting, nil)
	p.unpaired, _ = simplelru.NewLRU[uint64, *seen](maxWaiting, nil)
	p.gatherer = spanio.NewGatherer(maxWaiting, p.take)
	p.gatherer.PairOf = all.PairOf
	p.gatherer.Parts = func(r *spanio.Request) { p.late = append(p.late, r) }
	return p
}

// Add takes in a batch of spans.
func (p *Printer) Add(td ptrace.Traces) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.gatherer.Add(td, time.Now())
	p.gatherer.ReleaseWhole()
	p.draw()
}

func (p *Printer) idOf(key spanio.Key) string {
	if r, ok := p.recent.Peek(key); ok {
		return r.ID
	}
	return ""
}

// take joins a request with its other leg. One that is known to have another waits for it.
func (p *Printer) take(request *spanio.Request) {
	r := &seen{Request: request, at: time.Now()}
	p.recent.Add(r.Key, r)
	if other, ok := p.unpaired.Peek(r.Pair); ok {
		for _, legs := range [][2]*seen{{other, r}, {r, other}} {
			if whole.AreLegs(legs[0].Request, legs[1].Request) {
				p.unpaired.Remove(r.Pair)
				other.held = false
				p.ready = append(p.ready, whole.Request{Request: legs[1].Request, PrefillLeg: legs[0].Request})
				return
			}
		}
	}
	isLeg := r.Role == phase.RolePrefill || slices.ContainsFunc(r.Phases, func(p phase.Phase) bool {
		return p.Kind == phase.KVWait || p.Kind == phase.KVTransfer || p.Kind == phase.QueueOrTransfer
	})
	if r.held = isLeg && r.Pair != 0 && !r.Probe && len(p.held) < maxWaiting; r.held {
		p.held = append(p.held, r)
	} else {
		p.ready = append(p.ready, whole.Request{Request: request})
	}
	if r.held || whole.MayBePrefillLeg(request) {
		p.unpaired.Add(r.Pair, r)
	}
}

func (p *Printer) draw() {
	for _, late := range p.late {
		r, ok := p.recent.Peek(late.Key)
		if !ok {
			continue
		}
		causes := slices.DeleteFunc(late.Causes, func(c phase.Cause) bool { return slices.Contains(r.Causes, c) })
		r.Causes = append(r.Causes, causes...)
		if r.drawn && len(causes) > 0 {
			p.write(p.style.DrawLate(r.Request, causes))
		}
	}
	for _, r := range p.ready {
		if !p.limiter.Allow() || !p.write(p.style.Draw(r)) {
			p.skipped.Add(1)
			continue
		}
		for _, leg := range r.Legs() {
			if leg, ok := p.recent.Peek(leg.Key); ok {
				leg.drawn = true
			}
		}
	}
	p.ready, p.late = nil, nil
}

func (p *Printer) write(text string) bool {
	select {
	case p.toWrite <- text:
		return true
	default:
		return false
	}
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
		case text := <-p.toWrite:
			fmt.Fprint(p.out, text)
		case now := <-ticker.C:
			p.catchUp(now.Add(-p.wait))
		case <-ctx.Done():
			p.catchUp(time.Now().Add(p.wait))
			return
		}
	}
}

// catchUp draws the requests that have waited since the given time, and says how many were skipped.
func (p *Printer) catchUp(since time.Time) {
	p.mu.Lock()
	p.gatherer.ReleaseUntil(since)
	p.held = slices.DeleteFunc(p.held, func(r *seen) bool {
		if r.held && !r.at.After(since) {
			r.held, p.ready = false, append(p.ready, whole.Request{Request: r.Request})
		}
		return !r.held
	})
	p.draw()
	p.mu.Unlock()
	for range len(p.toWrite) {
		fmt.Fprint(p.out, <-p.toWrite)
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
