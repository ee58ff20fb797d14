// Package spread evens out the senders that a Kubernetes Service has pinned to
// its replicas. The Service's affinity outlasts any rollout, which leaves the
// replica that restarted last with no senders. But it forgets the clients of a
// replica that stops being ready. So one that has too many is unready for a
// moment, and each of its senders draws again at its next connection.
package spread

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
)

const (
	// ConnectionAge is when senders are asked to connect again. Affinity brings
	// them back. At a move, one server's processes can be apart for this long.
	ConnectionAge = time.Minute
	// patience outlasts a rollout's next step, and the time for which a sender that has left still counts.
	patience = 5 * time.Minute
	// maxPatience bounds the waits of a replica whose senders cannot be spread, as behind one agent.
	maxPatience = 24 * time.Hour
	// unreadyFor is long enough for three probes, 2 s apart, and for each node to hear.
	unreadyFor = 15 * time.Second
	checkEvery = 30 * time.Second
)

// Replica is the readiness page of one replica.
type Replica struct {
	// Count is the number of replicas.
	Count int
	// Load gives the servers whose spans come to this replica, and all that are known.
	Load   func(now time.Time) (sending, known int)
	Logger *zap.Logger

	unready atomic.Bool
}

func (r *Replica) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	if r.unready.Load() {
		http.Error(w, "letting senders move to other replicas", http.StatusServiceUnavailable)
	}
}

// Run watches the load until ctx ends.
func (r *Replica) Run(ctx context.Context) {
	wait, since := patience, time.Now()
	for pause(ctx, checkEvery) {
		now := time.Now()
		switch sending, known := r.Load(now); {
		case !overloaded(sending, known, r.Count):
			wait, since = patience, now
		case now.Sub(since) >= wait:
			r.Logger.Info("Unready for a moment, so that senders spread over the replicas", zap.Int("servers_sending_here", sending), zap.Int("servers", known))
			r.unready.Store(true)
			pause(ctx, unreadyFor)
			r.unready.Store(false)
			wait, since = min(2*wait, maxPatience), now
		}
	}
}

// overloaded leaves room for chance, since a draw is never even.
func overloaded(sending, known, replicas int) bool {
	return float64(sending) > 1.25*float64(known)/float64(replicas)+1
}

func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
