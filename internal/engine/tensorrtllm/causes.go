package tensorrtllm

import "github.com/phasetree/phasetree/internal/model/phase"

var causes = map[phase.CauseKind]string{
	phase.SlotsFull:     "raise --max_batch_size if the KV cache has room; otherwise add replicas",
	phase.OtherPrefills: "set --enable_chunked_prefill and lower --max_num_tokens, or give long prompts servers of their own",
}
