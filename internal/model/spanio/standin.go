package spanio

import (
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/attr"
)

// StandIns is the mark on a scope whose requests were made from an engine's
// records. They are whole as they are, but an assembler takes them over, since
// the engine's own spans may tell of the same requests.
type StandIns struct {
	Engine string
	// SpansExpected says that the engine has been seen to export spans too.
	SpansExpected bool
}

// Mark marks one of our scopes.
func (s StandIns) Mark(scope ptrace.ScopeSpans) {
	attrs := scope.Scope().Attributes()
	attrs.PutStr(attr.StandsInFor, s.Engine)
	if s.SpansExpected {
		attrs.PutBool(attr.SpansExpected, true)
	}
}

// StandInsOf reads the mark; its Engine is empty if the scope has none.
func StandInsOf(scope ptrace.ScopeSpans) StandIns {
	attrs := scope.Scope().Attributes()
	if attrs.Len() == 0 || scope.Scope().Name() != attr.Scope {
		return StandIns{}
	}
	_, expected := attrs.Get(attr.SpansExpected)
	return StandIns{Engine: TextOf(attrs, attr.StandsInFor), SpansExpected: expected}
}

// UnmarkStandIns removes the mark.
func UnmarkStandIns(scope ptrace.ScopeSpans) {
	scope.Scope().Attributes().Remove(attr.StandsInFor)
	scope.Scope().Attributes().Remove(attr.SpansExpected)
}
