package tgi

import "github.com/phasetree/phasetree/internal/model/phase"

// It admits requests by a budget of tokens, which spans with no prompt length cannot tell from slots.
var causes = map[phase.CauseKind]string{
	phase.OtherPrefills: "lower --max-batch-prefill-tokens, cap prompts with --max-input-tokens, or give long prompts servers of their own",
}
