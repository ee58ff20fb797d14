package engines

import (
	"time"

	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/recall"
)

// Reader is an engine with the reader of its spans.
type Reader struct {
	engine.SpanReader
	Engine *engine.Engine
}

// Recognizer tells whose a span is. It is safe for concurrent use.
type Recognizer struct {
	Readers []Reader
}

// NewRecognizer makes a recognizer whose readers only classify.
func NewRecognizer() *Recognizer {
	unused := recall.NewBudget(1, time.Second, nil)
	return NewReaders(engine.NewMemory(unused, unused), engine.Options{})
}

// NewReaders makes the reader of each engine that traces.
func NewReaders(memory *engine.Memory, options engine.Options) *Recognizer {
	r := new(Recognizer)
	for _, e := range All {
		if e.Spans != nil {
			r.Readers = append(r.Readers, Reader{e.Spans(memory, options), e})
		}
	}
	return r
}

// Classify finds the reader whose span this is. It asks Readers[first] before
// the others, since a span's neighbour is nearly always the same engine's.
func (r *Recognizer) Classify(first int, scope string, span ptrace.Span) (int, engine.Class) {
	if class := r.Readers[first].Classify(scope, span); class != engine.Foreign {
		return first, class
	}
	for i := range r.Readers {
		if i != first {
			if class := r.Readers[i].Classify(scope, span); class != engine.Foreign {
				return i, class
			}
		}
	}
	return first, engine.Foreign
}

// Of is the engine that made a span; nil if none did.
func (r *Recognizer) Of(scope string, span ptrace.Span) *engine.Engine {
	if i, class := r.Classify(0, scope, span); class != engine.Foreign {
		return r.Readers[i].Engine
	}
	return nil
}
