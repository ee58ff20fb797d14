package dynamo

import (
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/phasetree/phasetree/internal/model/phase"
)

// maxJoins is more requests than end between a record and its span.
const maxJoins = 50_000

// joins matches records with request spans by request id. The two are in
// different traces, so this cannot be in engine.Notes.
type joins struct {
	mu   sync.Mutex
	byID *simplelru.LRU[string, *join]
}

type join struct {
	// Interval tells the request from a replay that reuses its id.
	phase.Interval
	record *Record
}

func newJoins() *joins {
	byID, _ := simplelru.NewLRU[string, *join](maxJoins, nil) // It fails only for a size under 1.
	return &joins{byID: byID}
}

func (js *joins) addSpan(r *phase.Request) *Record { return js.recordOf(r) }

func (js *joins) recordOf(r *phase.Request) *Record {
	js.mu.Lock()
	defer js.mu.Unlock()
	if j, ok := js.byID.Peek(r.ID); ok {
		return j.record
	}
	return nil
}
