package explain

import (
	"cmp"
	"slices"
	"time"

	"github.com/phasetree/phasetree/internal/engine/all"
	"github.com/phasetree/phasetree/internal/model/phase"
)

// maxCulprits is how many of the worst a report has.
const maxCulprits = 20

// Loss is the time that one engine's requests lost to one cause.
type Loss struct {
	Engine   string  `json:"engine"`
	Cause    string  `json:"cause"`
	Requests int     `json:"requests"`
	Seconds  float64 `json:"seconds"`
	// Phases splits the seconds by phase. Time outside any is under "unexplained".
	Phases map[string]float64 `json:"phases"`
	Remedy string             `json:"remedy,omitempty"`

	last int // the row that Requests counted last, plus 1
}

// Culprit is a request whose prefill stalled others. Under one victim's cause
// it has only its ids, its tokens and the seconds that it cost that victim.
type Culprit struct {
	IDs
	InputTokens int64     `json:"input_tokens"`
	Seconds     float64   `json:"seconds"`
	Victims     int       `json:"victims,omitempty"`
	Instance    string    `json:"instance,omitempty"`
	By          string    `json:"by,omitempty"`
	Start       time.Time `json:"start,omitzero"`
	// Index is its row in the Table.
	Index int `json:"-"`
}

// outsidePhases names the time in no phase.
const outsidePhases = "unexplained"

type lossKey struct {
	engine string
	kind   phase.CauseKind
}

type losses map[lossKey]*Loss

func (ls losses) add(r *Record) {
	for _, c := range r.AllCauses() {
		l := ls[lossKey{r.Engine, c.Kind}]
		if l == nil {
			l = &Loss{Engine: r.Engine, Cause: c.Kind.String(), Phases: map[string]float64{}}
			if e := all.ByName(r.Engine); e != nil {
				l.Remedy = e.Causes[c.Kind]
			}
			ls[lossKey{r.Engine, c.Kind}] = l
		}
		if l.last != r.Index+1 {
			l.last, l.Requests = r.Index+1, l.Requests+1
		}
		l.Seconds += c.Lost.Seconds()
		l.Phases[cmp.Or(c.Phase(), outsidePhases)] += c.Lost.Seconds()
	}
}

func (ls losses) sorted() []Loss {
	sorted := []Loss{}
	for _, l := range ls {
		sorted = append(sorted, *l)
	}
	slices.SortFunc(sorted, func(a, b Loss) int {
		return cmp.Or(cmp.Compare(b.Seconds, a.Seconds), cmp.Compare(a.Engine, b.Engine), cmp.Compare(a.Cause, b.Cause))
	})
	return sorted
}

// worstCulprits has only those that are in the input.
func (t *Table) worstCulprits() []Culprit {
	worst := ranking{keep: maxCulprits}
	for key, h := range t.harm {
		if i, ok := t.Find(key); ok && t.isPicked(i) {
			worst.add(h.cost, i)
		}
	}
	culprits := []Culprit{}
	for _, entry := range worst.top() {
		r := t.Leg(entry.index)
		culprits = append(culprits, Culprit{
			IDs: idsOf(r.Key, r.ID), InputTokens: r.InputTokens.Value, Seconds: r.Harm.Seconds(), Victims: r.Victims,
			Instance: r.Server.Name, By: t.At(entry.index).By, Start: r.Start.AsTime(), Index: entry.index,
		})
	}
	return culprits
}
