package spanio

import (
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/phase"
)

// Marks are our attributes on a request or phase span.
type Marks struct {
	Engine, Model, Role string
	IsPhase, Probe      bool
	Kind                phase.Kind
	Timing              phase.Timing
}

// MarksOf reports false for a span that is neither a request nor a phase, or
// whose times are impossible.
func MarksOf(span ptrace.Span) (m Marks, ok bool) {
	known := true
	for key, value := range span.Attributes().All() {
		switch key {
		case attr.Engine:
			m.Engine = Text(value)
		case attr.Model:
			m.Model = Text(value)
		case attr.Role:
			role, _ := phase.ParseRole(value.Str())
			m.Role = string(role)
		case attr.Phase:
			m.IsPhase = true
			m.Kind, known = phase.ParseKind(value.Str())
		case attr.Probe:
			m.Probe = value.Bool()
		case attr.Timing:
			m.Timing = phase.ParseTiming(value.Str())
		}
	}
	return m, m.Engine != "" && known && Timed(span)
}
