package phasetreeprocessor

import (
	"context"
	"sync"
	"time"

	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.uber.org/zap"

	"github.com/phasetree/phasetree/internal/trace/assemble"
)

const (
	// flushTimeout bounds the last delivery; the Collector gives Shutdown no deadline.
	flushTimeout = 5 * time.Second
	flushRetry   = 100 * time.Millisecond
)

// courier sends the phases that leave after their request span.
type courier struct {
	assembler *assemble.Assembler
	next      consumer.Traces
	logger    *zap.Logger
	tick      time.Duration

	stop    context.CancelFunc
	running sync.WaitGroup
	failing bool
}

func (c *courier) start() {
	var ctx context.Context
	ctx, c.stop = context.WithCancel(context.Background())
	c.assembler.Advance(time.Now())
	c.running.Go(func() {
		ticker := time.NewTicker(c.tick)
		defer ticker.Stop()
		for {
			crowded := c.assembler.Crowded()
			if c.failing {
				crowded = nil // One try a tick is enough for a consumer that refuses.
			}
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
				c.assembler.Advance(time.Now())
			case <-crowded:
			}
			err := c.deliver(ctx)
			if err != nil && !c.failing && ctx.Err() == nil {
				c.logger.Warn("The next consumer refuses late phases; those that can be retried are kept", zap.Error(err))
			} else if err == nil && c.failing {
				c.logger.Info("Late phases are no longer being refused")
			}
			c.failing = err != nil
		}
	})
}

func (c *courier) deliver(ctx context.Context) error {
	return c.assembler.Deliver(func(td ptrace.Traces) error { return c.next.ConsumeTraces(ctx, td) })
}

// shutdown does not fail for phases that it cannot deliver: an error here
// would end the collector during a reload of its configuration.
func (c *courier) shutdown(ctx context.Context) {
	if c.stop == nil {
		return
	}
	c.stop()
	c.stop = nil
	c.running.Wait()

	ctx, cancel := context.WithTimeout(ctx, flushTimeout)
	defer cancel()
	for flushed := false; ; {
		err := c.deliver(ctx)
		switch {
		case err == nil && flushed:
			return
		case err == nil:
			// After the outbox is empty, so that the flush cannot overfill it.
			c.assembler.Flush()
			flushed = true
			continue
		}
		select {
		case <-ctx.Done():
			c.logger.Error("Late phases are lost: the next consumer refused them until shutdown", zap.Error(err))
			return
		case <-time.After(flushRetry):
		}
	}
}
