package spanio

import (
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/phase"
)

// latencies are a request's TTFT and TPOT, each zero if unknown.
type latencies struct{ ttft, tpot time.Duration }

func latenciesOf(r *phase.Request) (l latencies) {
	l.ttft, _ = r.TTFT()
	l.tpot, _ = r.TPOT()
	return l
}

func (l latencies) put(attrs pcommon.Map) {
	put := func(key string, d time.Duration) {
		if d > 0 {
			if v, had := attrs.GetOrPutEmpty(key); !had {
				v.SetDouble(d.Seconds())
			}
		}
	}
	put(attr.TTFT, l.ttft)
	put(attr.TPOT, l.tpot)
}
