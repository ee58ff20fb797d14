package whole

import (
	"time"

	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
)

const (
	// clockSkew is by how much two servers' clocks may differ, and one scale still hold both.
	clockSkew = time.Second
	// maxHandover is longer than a prefill server keeps a cache for its decode leg.
	maxHandover = 10 * time.Minute
)

// MayBePrefillLeg reports whether a request is worth keeping for a decode leg to find.
func MayBePrefillLeg(r *spanio.Request) bool {
	return r.Pair != 0 && !r.Probe && (r.Role == phase.RolePrefill || r.Role != phase.RoleDecode && r.OutputTokens == phase.CountOf(1))
}

// AreLegs reports whether two requests are the legs of one. A shared id is not
// enough, since a client may use one twice: they must be on two servers.
func AreLegs(prefill, decode *spanio.Request) bool {
	switch {
	case !MayBePrefillLeg(prefill) || prefill.Pair != decode.Pair || decode.Probe || decode.Role == phase.RolePrefill:
		return false
	case phase.Between(decode.End, prefill.Start) > clockSkew || phase.Between(prefill.End, decode.Start) > maxHandover:
		return false
	case prefill.Role == phase.RolePrefill && decode.Role == phase.RoleDecode:
		return true
	default:
		// Of two that each made one token, only a role tells which came second.
		return prefill.Server.Known() && decode.Server.Known() && prefill.Server != decode.Server && !MayBePrefillLeg(decode)
	}
}
