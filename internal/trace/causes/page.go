package causes

import (
	"time"

	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/server/history"
)

// evidence is what the server's page said around some time.
type evidence struct {
	// around has the readings within the time, and the one on each side. It is
	// empty if the page does not cover it.
	around history.Readings
	// inside are those within it.
	inside history.Readings
}

func (t *Timeline) evidence(from, to float64) evidence {
	around := t.readings.Covering(t.interval(from, to))
	if len(around) == 0 {
		return evidence{}
	}
	return evidence{around, around[1 : len(around)-1]}
}

func (e evidence) preempted() bool {
	return len(e.around) > 0 && e.around[len(e.around)-1].Preemptions > e.around[0].Preemptions
}

// share is the part of the readings for which something holds. It goes by those
// inside, or failing any by the two around, which must then agree and be close.
func (e evidence) share(holds func(*history.Reading) bool) float64 {
	if len(e.inside) == 0 {
		if len(e.around) == 2 && holds(&e.around[0]) && holds(&e.around[1]) && phase.Between(e.around[0].At, e.around[1].At) < 3*time.Second {
			return 1
		}
		return 0
	}
	n := 0.0
	for i := range e.inside {
		if holds(&e.inside[i]) {
			n++
		}
	}
	return n / float64(len(e.inside))
}

// seen is the share of the requests that the page said were running for which we
// have spans. Sampling, clients that left and spans yet to come all lower it. It
// is NaN with no page.
func (t *Timeline) seen(e evidence, from, to float64) float64 {
	var stated, traced float64
	for i := range e.around {
		// Outside the time, the timeline may lack requests.
		if at := t.seconds(e.around[i].At); len(e.inside) == 0 || from <= at && at <= to {
			level := max(t.running.pointAt(at).value, t.running.pointAt(at-2*t.profile.handover()).value)
			stated, traced = stated+e.around[i].Running, traced+min(level, e.around[i].Running)
		}
	}
	if len(e.around) > 0 && stated == 0 {
		return 1
	}
	return traced / stated
}
