//go:build e2e

package engines

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/phasetree/phasetree/internal/model/attr"
)

// The errors allowed in a phase's bounds. The worst allows for a busy machine,
// and is still well below the queues and decodes that the loads cause.
const medianError, worstError = 20 * time.Millisecond, 100 * time.Millisecond

// truth holds the times of a request's events, as the rig noted them.
type truth map[string]time.Time

func (t truth) between(from, to string) time.Duration { return t[to].Sub(t[from]) }

func truthFile(server string) string { return server + ".truth" }

// truths reads a server's file, by request id.
func (l *lab) truths(server string) map[string]truth {
	text, err := os.ReadFile(truthFile(server))
	require.NoError(l.t, err)
	truths := map[string]truth{}
	for line := range bytes.Lines(text) {
		var note struct {
			ID, Event string
			At        int64
		}
		require.NoError(l.t, json.Unmarshal(line, &note))
		if truths[note.ID] == nil {
			truths[note.ID] = truth{}
		}
		if _, noted := truths[note.ID][note.Event]; !noted {
			truths[note.ID][note.Event] = time.Unix(0, note.At)
		}
	}
	return truths
}

// bounds gives, for the name of a phase span, the events at which it starts and ends.
type bounds map[string][2]string

// compare checks that the requests have each phase of want, where it really
// was, and no others than those named in besides.
func (l *lab) compare(requests []request, want bounds, besides ...string) {
	l.t.Helper()
	errors := map[string][]time.Duration{}
	for _, r := range requests {
		others := slices.DeleteFunc(r.names(), func(name string) bool { return slices.Contains(besides, name) })
		require.ElementsMatch(l.t, slices.Collect(maps.Keys(want)), others, "request %s", r.Attr(attr.RequestID))
		for _, span := range r.children {
			if events, ok := want[span.Name()]; ok {
				require.Contains(l.t, r.truth, events[0])
				require.Contains(l.t, r.truth, events[1])
				start, end := span.StartTimestamp().AsTime().Sub(r.truth[events[0]]), span.EndTimestamp().AsTime().Sub(r.truth[events[1]])
				errors[span.Name()] = append(errors[span.Name()], max(start.Abs(), end.Abs()))
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(errors)) {
		slices.Sort(errors[name])
		median, worst := errors[name][len(requests)/2], slices.Max(errors[name])
		l.t.Logf("%s: of %d, the median is off by %v and the worst by %v", name, len(requests), median, worst)
		assert.Less(l.t, median, medianError, name)
		assert.Less(l.t, worst, worstError, name)
	}
}

// labelled checks an attribute of the requests' phases.
func (l *lab) labelled(requests []request, key, want string) {
	l.t.Helper()
	for _, r := range requests {
		for _, span := range r.children {
			if span.Attr(attr.Phase) != "" {
				require.Equal(l.t, want, span.Attr(key), "%s on %s of %s", key, span.Name(), r.Attr(attr.RequestID))
			}
		}
	}
}

// waited checks that the load has made some request wait between two events,
// without which a queue in the wrong place would pass.
func (l *lab) waited(requests []request, from, to string) {
	l.t.Helper()
	assert.True(l.t, slices.ContainsFunc(requests, func(r request) bool { return r.truth.between(from, to) > 3*worstError }),
		"no request took long from %s to %s", from, to)
}

// windowSpans are the phases that a decode leg's window may be split into.
var windowSpans = []string{"prefill_transfer_kv_cache", "decode_waiting", "decode_waiting_or_transfer"}

// compareWindows checks decode legs whose wait between two events holds both a
// queue and the transfer. Neither may be blamed for the other's time. It returns
// how many windows were split, as against left to queue_or_transfer.
func (l *lab) compareWindows(legs []request, from, to string) (split int) {
	l.t.Helper()
	for _, r := range legs {
		window, transfer := r.truth.between(from, to), r.truth.between("kv_sent", "kv_seen")
		shown, queue, unsplit := r.length("prefill_transfer_kv_cache"), r.length("decode_waiting"), r.length("decode_waiting_or_transfer")
		l.t.Logf("a window of %v with a transfer of %v: kv_transfer %v, queue %v, queue_or_transfer %v", window, transfer, shown, queue, unsplit)
		assert.InDelta(l.t, window, shown+queue+unsplit, float64(worstError))
		if unsplit == 0 {
			split++
			// The rig's link varies by half from one transfer to the next, and the page gives only a mean.
			assert.InDelta(l.t, transfer, shown, float64(max(worstError+transfer/4, window/2)))
		}
	}
	return split
}
