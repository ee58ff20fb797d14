package ollama

import "github.com/phasetree/phasetree/internal/model/phase"

var causes = map[phase.CauseKind]string{
	phase.SlotsFull:     "raise OLLAMA_NUM_PARALLEL, which takes more memory",
	phase.OtherPrefills: "lower the num_batch option, or give long prompts a server of their own",
}
