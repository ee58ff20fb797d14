package explain

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/whole"
)

// ParseObjectives reads a list like "ttft=500ms,tpot=50ms" into o.
func ParseObjectives(o *whole.Objectives, list string) error {
	for item := range strings.SplitSeq(list, ",") {
		name, value, _ := strings.Cut(item, "=")
		objective := map[string]*time.Duration{ttft: &o.TTFT, tpot: &o.TPOT}[strings.ToLower(strings.TrimSpace(name))]
		limit, err := time.ParseDuration(strings.TrimSpace(value))
		if objective == nil || err != nil || limit <= 0 {
			return errors.New("give ttft, tpot or both a time above 0 with its unit, as in ttft=500ms,tpot=50ms")
		}
		*objective = limit
	}
	return nil
}

// The names of the objectives, and of the orders that are no phase.
const (
	total  = "total"
	ttft   = "ttft"
	tpot   = "tpot"
	byHarm = "harm"
)

// Order is what requests are ranked by. It is a flag's value, and its zero value is their total time.
type Order string

func (o Order) String() string {
	if o == "" {
		return total
	}
	return string(o)
}

// Type names the value in a command's help.
func (Order) Type() string { return "KEY" }

// Set takes total, ttft, tpot, harm or the name of a phase.
func (o *Order) Set(name string) error {
	names := []string{total, ttft, tpot, byHarm}
	for _, kind := range phase.InOrder {
		if !slices.Contains(names, kind.String()) {
			names = append(names, kind.String())
		}
	}
	name = strings.ToLower(name)
	if !slices.Contains(names, name) {
		return fmt.Errorf("it must be one of %s", strings.Join(names, ", "))
	}
	*o = Order(name)
	return nil
}

// of reports false for a request that has no such time.
func (o Order) of(r *Record) (time.Duration, bool) {
	switch o.String() {
	case total:
		return r.Duration(), true
	case ttft:
		return r.TTFT()
	case tpot:
		return r.TPOT()
	case byHarm:
		return r.Harm, r.Harm > 0
	}
	kind, _ := phase.ParseKind(string(o))
	phases := r.AllPhases()
	if kind == phase.KVWait {
		phases = r.Phases
	}
	in := phase.Totals(phases)[kind]
	return in.Duration, in.Present
}
