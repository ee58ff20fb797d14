package tgi

import "github.com/phasetree/phasetree/internal/model/phase"

var causes = map[phase.CauseKind]string{
	phase.SlotsFull:     "raise --max-batch-size, if it is set; otherwise add replicas",
	phase.OtherPrefills: "lower --max-batch-prefill-tokens, cap prompts with --max-input-tokens, or give long prompts servers of their own",
}
