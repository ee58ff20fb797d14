package all

import (
	"github.com/spf13/pflag"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/engine/triton"
)

// Options holds the settings of those engines that have any, each under its name.
type Options struct {
	Triton triton.Options `mapstructure:"triton"`
}

// AddFlags offers the options on a command line.
func (o *Options) AddFlags(flags *pflag.FlagSet) { o.Triton.AddFlags(flags) }

// NewReader makes the reader of an engine's spans, with its options.
func (o *Options) NewReader(e *engine.Engine, memory *engine.Memory, common engine.Options) engine.SpanReader {
	if e == &triton.Engine {
		return o.Triton.NewReader(memory, common)
	}
	return e.Spans.NewReader(memory, common)
}
