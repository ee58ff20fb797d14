package dynamo

import (
	"cmp"
	"math"
	"strconv"
	"sync"

	"github.com/google/uuid"
	"github.com/hashicorp/golang-lru/v2/simplelru"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

// maxJoins is more requests than end between a record and its span.
const maxJoins = 100_000

// joins matches records with request spans by request id. The two are in
// different traces, so this cannot be in engine.Notes.
type joins struct {
	mu   sync.Mutex
	byID *simplelru.LRU[string, *join]
}

// join is what has come of one request. Whichever of its span and its record is
// given as the request first stays the request.
type join struct {
	mu *sync.Mutex // that of its joins
	// Interval tells the request from a replay that reuses its id.
	phase.Interval
	span spanio.Key
	// record is kept until it has nothing more to add.
	record  *Record
	stoodIn bool
	settled bool
}

func newJoins(options engine.Options) *joins {
	limit := maxJoins
	if options.Recorded {
		limit = math.MaxInt
	}
	byID, _ := simplelru.NewLRU[string, *join](limit, nil) // It fails only for a size under 1.
	return &joins{byID: byID}
}

// of needs the lock.
func (js *joins) of(id string, at phase.Interval) *join {
	j, ok := js.byID.Get(id)
	if !ok || phase.Between(j.End, at.Start) > noticeable || phase.Between(at.End, j.Start) > noticeable {
		j = &join{mu: &js.mu, Interval: at}
		if id != "" {
			js.byID.Add(id, j)
		}
	}
	j.Start, j.End = min(j.Start, at.Start), max(j.End, at.End)
	return j
}

// addSpan notes a request span, and says in r if its request has been given already.
func (js *joins) addSpan(key spanio.Key, r *phase.Request) *join {
	js.mu.Lock()
	defer js.mu.Unlock()
	j := js.of(r.ID, r.Interval)
	if j.span == (spanio.Key{}) && !j.stoodIn {
		j.span = key
	}
	if j.span == key {
		return j
	}
	// In its own trace, this is the root above a handler. In another, a client has reused the id.
	r.Duplicate = j.stoodIn || j.span.Trace == key.Trace
	return &join{mu: &js.mu}
}

// ReadRecord reads the span that Record.Write made.
func (rd *reader) ReadRecord(span ptrace.Span, r *phase.Request) engine.StandIn {
	record := standInRecord(span)
	record.fill(r)
	rd.workers.add(r.Worker, record.model, "")
	id, ofBatch := cutPromptNumber(record.id)

	rd.joins.mu.Lock()
	defer rd.joins.mu.Unlock()
	j := rd.joins.of(id, record.span)
	if !ofBatch && !j.settled {
		j.record = record
	}
	return standIn{j, record, rd.workers}
}

// cutPromptNumber knows that each prompt of a batch has a record, whose id is the request's and a number.
func cutPromptNumber(id string) (string, bool) {
	const length = 36
	if len(id) <= length || id[length] != '-' || uuid.Validate(id[:length]) != nil {
		return id, false
	}
	if _, err := strconv.ParseUint(id[length+1:], 10, 32); err != nil {
		return id, false
	}
	return id[:length], true
}

type standIn struct {
	join    *join
	record  *Record
	workers *workers
}

func (s standIn) Superseded(r *phase.Request, last bool) bool {
	hasSpan := s.join.hasSpan(last)
	if hasSpan || !last {
		return hasSpan
	}
	w := s.workers.get(r.Worker)
	r.Model = cmp.Or(r.Model, w.model)
	if s.record.backend == "" && w.backend != "" {
		record := *s.record
		record.backend = w.backend
		r.Phases, r.Note, r.Skips = nil, "", [phase.NumReasons]uint8{}
		record.fill(r)
	}
	return false
}

// hasSpan with last set makes the record the request, if there is no span.
func (j *join) hasSpan(last bool) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	hasSpan := j.span != spanio.Key{}
	if last && !hasSpan {
		j.stoodIn, j.settled, j.record = true, true, nil
	}
	return hasSpan
}

// recorded is nil if no record has come.
func (j *join) recorded() *Record {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.record
}

// settle says that the request span has its phases.
func (j *join) settle() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.settled, j.record = true, nil
}
