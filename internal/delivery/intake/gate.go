// Package intake takes OTLP requests in bounded memory and time.
//
// The memory limiter sees a request only once it is decoded, which is too late:
// 19 kB of gzip can be gigabytes of spans, and an upload that stalls is never
// seen at all. So each request holds a share of a Budget from its first byte to
// its answer, and is weighed before it is decoded.
package intake

import (
	"cmp"
	"container/list"
	"context"
	"fmt"
	"runtime"
	"sync"
	"time"
)

const (
	// DefaultMemoryLimitMiB is the memory limiter's limit in the shipped configs.
	DefaultMemoryLimitMiB = 1024
	// DefaultUploadTimeout is also when the stock HTTP server gives up on the answer.
	DefaultUploadTimeout = 30 * time.Second

	// heaviestRequest leaves room for a full batch of Triton's, which weighs about 100 MiB.
	heaviestRequest = 128 << 20
	// callOverhead stands for a call's goroutine, headers and flow-control window.
	callOverhead = 64 << 10
	// stalledAfter is the time without progress after which an upload must yield its memory to another.
	stalledAfter = 250 * time.Millisecond
	// maxWaits lets a call wait a second for memory.
	maxWaits = 8
	// uploadGrace is the time that uploads have to finish when the collector stops.
	uploadGrace = time.Second
)

// Budget is the memory that the requests of one or more gates share.
type Budget struct {
	size, maxWeight int
	maxConnections  int
	timeout         time.Duration
	// decompressing bounds the decompressors, whose own memory cannot be counted.
	decompressing chan struct{}

	mu   sync.Mutex
	used int
	// uploads holds the calls that are still arriving, the longest without progress first.
	uploads list.List
}

// NewBudget takes a share of the collector's memory limit.
func NewBudget(memoryLimitMiB int, uploadTimeout time.Duration) *Budget {
	limit := memoryLimitMiB << 20
	b := &Budget{maxWeight: min(heaviestRequest, limit/3), maxConnections: 3 * memoryLimitMiB, timeout: uploadTimeout}
	b.size = max(limit/16*3, b.maxWeight*3/2)
	b.decompressing = make(chan struct{}, max(2, min(runtime.GOMAXPROCS(0), memoryLimitMiB/256)))
	return b
}

// Gate admits the requests of servers that stop together.
type Gate struct {
	*Budget
	refused func(context.Context, Reason)
	// The budget's mutex guards these.
	closed bool
	calls  int
}

// NewGate makes a gate that reports each refusal.
func NewGate(budget *Budget, refused func(context.Context, Reason)) *Gate {
	return &Gate{Budget: budget, refused: refused}
}

// Close refuses the uploads that have not finished, and all later ones.
func (g *Gate) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
	for e := g.uploads.Front(); e != nil; {
		c := e.Value.(*call)
		e = e.Next()
		if c.gate == g {
			c.interrupt(errStopping)
		}
	}
}

func (g *Gate) idle() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.calls == 0
}

// call is one request, from its headers to its answer.
type call struct {
	gate *Gate
	// abort makes a blocked read of the request return.
	abort    func(*refusal)
	deadline *time.Timer
	body     []byte
	// sinceProgress counts bytes.
	sinceProgress int

	// The budget's mutex guards these.
	held        int
	upload      *list.Element // nil once the request has arrived, or was interrupted
	progressed  time.Time
	waiting     bool
	interrupted *refusal
}

// begin starts a call, which the caller must end.
func (g *Gate) begin(abort func(*refusal)) *call {
	c := &call{gate: g, abort: abort, progressed: time.Now()}
	c.deadline = time.AfterFunc(g.timeout, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		c.interrupt(&refusal{Incomplete, fmt.Sprintf("the request did not arrive within %v; send smaller batches, or raise the otlp_gate extension's upload_timeout", g.timeout)})
	})
	g.mu.Lock()
	defer g.mu.Unlock()
	g.calls++
	c.upload = g.uploads.PushBack(c)
	if g.closed {
		c.interrupt(errStopping)
	}
	return c
}

// interrupt ends an upload, and does nothing to a request that has arrived. The caller holds the mutex.
func (c *call) interrupt(why *refusal) {
	if c.upload == nil {
		return
	}
	c.endUpload()
	c.gate.used -= c.held
	c.held, c.interrupted = 0, why
	c.abort(why)
}

func (c *call) endUpload() {
	if c.upload != nil {
		c.gate.uploads.Remove(c.upload)
		c.upload = nil
	}
}

func (c *call) progress() {
	c.sinceProgress = 0
	c.gate.mu.Lock()
	defer c.gate.mu.Unlock()
	c.restartClock()
}

func (c *call) restartClock() {
	if c.upload != nil {
		c.progressed = time.Now()
		c.gate.uploads.MoveToBack(c.upload)
	}
}

// arrived ends the upload. From here on nothing interrupts the call.
func (c *call) arrived() *refusal {
	c.gate.mu.Lock()
	defer c.gate.mu.Unlock()
	c.endUpload()
	return c.interrupted
}

// explain prefers the gate's own reason for a read that failed.
func (c *call) explain(failure *refusal) *refusal {
	c.gate.mu.Lock()
	defer c.gate.mu.Unlock()
	return cmp.Or(c.interrupted, failure)
}

// hold makes n bytes the call's share, at the cost of stalled uploads if need be.
// It waits a little while others are uploading, since they may turn out to have stalled.
func (c *call) hold(n int) *refusal {
	g := c.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	n += callOverhead
	// A call that is alone always fits, or it would be retried for ever.
	for waits := 0; c.interrupted == nil && n > c.held && g.used > c.held && g.used-c.held+n > g.size; {
		slowest := g.slowestUpload(c)
		switch {
		case slowest != nil && time.Since(slowest.progressed) >= stalledAfter:
			slowest.interrupt(errStalled)
		case slowest == nil || waits == maxWaits:
			return errBusy
		default:
			waits++
			c.wait()
		}
	}
	if c.interrupted == nil {
		g.used += n - c.held
		c.held = n
	}
	return c.interrupted
}

// wait lets go of the mutex for a while. That time is no stall of the sender's.
func (c *call) wait() {
	c.waiting = true
	c.gate.mu.Unlock()
	time.Sleep(stalledAfter / 2)
	c.gate.mu.Lock()
	c.waiting = false
	c.restartClock()
}

func (b *Budget) slowestUpload(except *call) *call {
	for e := b.uploads.Front(); e != nil; e = e.Next() {
		if c := e.Value.(*call); c != except && !c.waiting {
			return c
		}
	}
	return nil
}

// holdSpare takes n more bytes only from the first quarter of the budget, which nobody needs.
func (c *call) holdSpare(n int) bool {
	g := c.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.used+n > g.size/4 {
		return false
	}
	g.used += n
	c.held += n
	return true
}

// admit takes the memory that the body will need once decoded.
func (c *call) admit(body []byte, s *signal, isJSON bool) *refusal {
	w := weigher{limit: c.gate.maxWeight}
	var weight int
	var why *refusal
	switch {
	case isJSON:
		weight, why = w.json(body)
	case c.holdSpare(heaviestPerByte * len(body)): // This spares a usual request most of the weighing.
		w.depthOnly = true
		_, why = w.proto(body, s.shape, outsideValue)
		return why
	default:
		weight, why = w.proto(body, s.shape, outsideValue)
	}
	if why != nil {
		return why
	}
	return c.hold(len(body) + weight)
}

// refuse counts a refusal, and gives up the body.
func (c *call) refuse(ctx context.Context, why *refusal) {
	c.gate.refused(ctx, why.reason)
	c.body = nil // Not pooled: a flood would outlive its senders there.
	c.gate.mu.Lock()
	defer c.gate.mu.Unlock()
	kept := min(c.held, callOverhead)
	c.gate.used -= c.held - kept
	c.held = kept
}

func (c *call) end() {
	c.deadline.Stop()
	recycle(c.body)
	c.gate.mu.Lock()
	defer c.gate.mu.Unlock()
	c.endUpload()
	c.gate.used -= c.held
	c.gate.calls--
}
