// Package all lists the engines that we know.
package all

import (
	"slices"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/engine/dynamo"
	"github.com/phasetree/phasetree/internal/engine/llamacpp"
	"github.com/phasetree/phasetree/internal/engine/lmdeploy"
	"github.com/phasetree/phasetree/internal/engine/ollama"
	"github.com/phasetree/phasetree/internal/engine/sglang"
	"github.com/phasetree/phasetree/internal/engine/tensorrtllm"
	"github.com/phasetree/phasetree/internal/engine/tgi"
	"github.com/phasetree/phasetree/internal/engine/triton"
	"github.com/phasetree/phasetree/internal/engine/vllm"
)

// All lists every engine. No span belongs to two of them.
var All = []*engine.Engine{
	&vllm.Engine,
	&sglang.Engine,
	&tensorrtllm.Engine,
	&triton.Engine,
	&tgi.Engine,
	&dynamo.Engine,
	&llamacpp.Engine,
	&ollama.Engine,
	&lmdeploy.Engine,
}

// Recorded lists the engines that write request records.
var Recorded = slices.DeleteFunc(slices.Clone(All), func(e *engine.Engine) bool { return e.Records == nil })

// ByName finds an engine by its value of phasetree.engine; nil if there is none.
func ByName(name string) *engine.Engine {
	for _, e := range All {
		if e.Name == name {
			return e
		}
	}
	return nil
}

// Names lists the engines for which keep is true, for use in messages.
func Names(keep func(*engine.Engine) bool) []string {
	var names []string
	for _, e := range All {
		if keep(e) {
			names = append(names, e.Name)
		}
	}
	return names
}
