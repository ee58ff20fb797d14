package sglang

import (
	"strings"

	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/phase"
)

// roleOf reads the role in the name of a root, of a thread span, or of a slice
// that only one kind of server has.
func roleOf(span ptrace.Span) phase.Role {
	switch name := span.Name(); {
	case strings.HasPrefix(name, "prefill Req "), strings.HasPrefix(name, "Prefill"), name == "prefill_prepare", name == "prefill_bootstrap":
		return phase.RolePrefill
	case strings.HasPrefix(name, "decode Req "), strings.HasPrefix(name, "Decode"), name == "decode_prepare", name == "decode_bootstrap":
		return phase.RoleDecode
	case strings.HasPrefix(name, " Req "), name == "request_process":
		return phase.RoleUnified
	default:
		return ""
	}
}
