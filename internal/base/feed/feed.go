// Package feed lets a receiver that reads from a broker tell the processor when
// spans are held up, so that their absence then proves nothing.
package feed

import (
	"context"
	"sync"
	"time"
)

// Feed is a source of spans that keeps them while they cannot be read.
type Feed interface {
	// FlowingSince is the time from which spans have come promptly. It lies ahead while they do not.
	FlowingSince() time.Time
}

// running is shared by the process, since a processor that has just started
// must know of an outage before any batch could tell it.
var running sync.Map // of Feed

// Register makes a feed count, until stop is called.
func Register(f Feed) (stop func()) {
	running.Store(f, nil)
	return func() { running.Delete(f) }
}

// FlowingSince is the latest of the running feeds' times, or zero if there are none.
func FlowingSince() (since time.Time) {
	for f := range running.Range {
		if t := f.(Feed).FlowingSince(); t.After(since) {
			since = t
		}
	}
	return since
}

type key struct{}

// Mark says that a batch comes from a feed.
func Mark(ctx context.Context) context.Context { return context.WithValue(ctx, key{}, key{}) }

// Marked undoes Mark.
func Marked(ctx context.Context) bool { return ctx.Value(key{}) != nil }
