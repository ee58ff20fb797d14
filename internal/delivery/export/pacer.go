package export

import (
	"context"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v7"
	"go.opentelemetry.io/collector/config/configretry"
)

const (
	// longestHint bounds what one wrong Retry-After can cost.
	longestHint = 5 * time.Minute
	// triesAtStop is how often a stopping exporter tries a failing backend.
	triesAtStop = 3
)

// pacer finds the pace that a backend takes. A failure pauses all requests,
// and then lets one go at a time. Each success lets one more go at once.
type pacer struct {
	mu                    sync.Mutex
	changed               chan struct{} // closed and replaced
	backoff               backoff.ExponentialBackOff
	running, window, most int
	paused                time.Time // when the last pause began
	until, hinted         time.Time
	failures              int // in a row
	// hopeless is closed once there is no point in waiting at a stop.
	hopeless chan struct{}
	giveUp   func()
	stopping bool
}

func newPacer(retry configretry.BackOffConfig, most int) *pacer {
	p := &pacer{changed: make(chan struct{}), hopeless: make(chan struct{}), window: 1, most: most, backoff: backoff.ExponentialBackOff{
		InitialInterval: retry.InitialInterval, RandomizationFactor: retry.RandomizationFactor, Multiplier: retry.Multiplier, MaxInterval: retry.MaxInterval,
	}}
	p.giveUp = sync.OnceFunc(func() { close(p.hopeless) })
	return p
}

// begin waits for a turn, which end must give back.
func (p *pacer) begin(ctx context.Context) (began time.Time, err error) {
	for ctx.Err() == nil {
		p.mu.Lock()
		now, changed := time.Now(), p.changed
		wait := max(p.until.Sub(now), p.hinted.Sub(now))
		free := wait <= 0 && p.running < p.window
		if free {
			p.running++
		}
		p.mu.Unlock()
		if free {
			return now, nil
		}
		var resume <-chan time.Time
		if wait > 0 {
			resume = time.After(wait)
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-resume:
		}
	}
	return time.Time{}, ctx.Err()
}

// outcome is what a request says of the backend.
type outcome int

const (
	unknown outcome = iota
	healthy
	failing
)

func (p *pacer) end(began time.Time, o outcome, hint time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer p.wake()
	p.running--
	now := time.Now()
	if hinted := now.Add(min(hint, longestHint)); hinted.After(p.hinted) {
		p.hinted = hinted
	}
	switch {
	case began.Before(p.paused): // It was under way, and is no news.
	case o == healthy:
		p.window, p.failures = min(p.window+1, p.most), 0
		p.backoff.Reset()
	case o == failing:
		p.window, p.failures = 1, p.failures+1
		p.paused, p.until = now, now.Add(p.backoff.NextBackOff())
		if p.stopping && p.failures >= triesAtStop {
			p.giveUp()
		}
	}
}

// hurry ends a pause, since the backend may be back and the collector is stopping.
func (p *pacer) hurry() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopping, p.failures, p.until = true, 0, time.Time{}
	p.backoff.Reset()
	p.wake()
}

func (p *pacer) wake() {
	close(p.changed)
	p.changed = make(chan struct{})
}
