package spread

import (
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"go.uber.org/zap"
)

func ready(r *Replica) bool {
	reply := httptest.NewRecorder()
	r.ServeHTTP(reply, nil)
	return reply.Code == http.StatusOK
}

// simulate models kube-proxy's affinity for three hours. It returns each replica's
// senders at the end, and how often and how late a replica was taken out.
func simulate(t *testing.T, seed uint64, replicas int, home []int) (load []int, outs int, last time.Duration) {
	t.Helper()
	var mu sync.Mutex
	load = make([]int, replicas)
	for _, at := range home {
		load[at]++
	}
	all := make([]*Replica, replicas)
	for i := range all {
		all[i] = &Replica{Count: replicas, Logger: zap.NewNop(), Load: func(time.Time) (int, int) {
			mu.Lock()
			defer mu.Unlock()
			return load[i], len(home)
		}}
		go all[i].Run(t.Context())
	}
	const step = 5 * time.Second
	random, pinned, was := rand.New(rand.NewPCG(seed, 0)), slices.Repeat([]bool{true}, len(home)), replicas
	time.Sleep(time.Second)
	for tick := range int(3 * time.Hour / step) {
		time.Sleep(step)
		var open []int
		for i, r := range all {
			if ready(r) {
				open = append(open, i)
			}
		}
		if len(open) < was {
			outs, last = outs+1, time.Duration(tick)*step
		}
		was = len(open)
		mu.Lock()
		for sender, at := range home {
			pinned[sender] = pinned[sender] && slices.Contains(open, at)
			if connects := (tick+sender)%int(ConnectionAge/step) == 0; connects && !pinned[sender] {
				home[sender], pinned[sender] = open[random.IntN(len(open))], true
				load[at]--
				load[home[sender]]++
			}
		}
		mu.Unlock()
	}
	return load, outs, last
}

func TestSendersSpreadAfterARolloutAndThenStay(t *testing.T) {
	for replicas := 2; replicas <= 4; replicas++ {
		synctest.Test(t, func(t *testing.T) {
			home := make([]int, 120)
			for i := range home {
				home[i] = 1 + i%(replicas-1) // Replica 0 restarted last.
			}
			load, _, last := simulate(t, uint64(replicas), replicas, home)
			assert.LessOrEqual(t, slices.Max(load), 150/replicas+1, load)
			assert.Positive(t, slices.Min(load), load)
			assert.Less(t, last, time.Hour)
		})
	}
}

func TestAnEvenLoadMovesNoOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, outs, _ := simulate(t, 1, 2, []int{0, 0, 0, 0, 1, 1})
		assert.Zero(t, outs)
	})
}

func TestSendersThatCannotMoveAreTriedEverMoreRarely(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &Replica{Count: 2, Logger: zap.NewNop(), Load: func(time.Time) (int, int) { return 10, 10 }}
		go r.Run(t.Context())
		var unready time.Duration
		for range 24 * time.Hour / unreadyFor {
			time.Sleep(unreadyFor)
			if synctest.Wait(); !ready(r) {
				unready += unreadyFor
			}
		}
		assert.Equal(t, 8*unreadyFor, unready)
	})
}
