package llamacpp

import "github.com/phasetree/phasetree/internal/model/phase"

var causes = map[phase.CauseKind]string{
	phase.SlotsFull:     "raise --parallel, with a --ctx-size to match",
	phase.OtherPrefills: "lower --batch-size, so that answers advance between the parts of a long prompt",
}
