package sglang

import "github.com/phasetree/phasetree/internal/model/phase"

var causes = map[phase.CauseKind]string{
	phase.SlotsFull:     "raise --max-running-requests if the KV cache has room; otherwise add replicas",
	phase.OtherPrefills: "set --enable-mixed-chunk and lower --chunked-prefill-size, or give long prompts servers of their own",
	phase.Preempted:     "raise --schedule-conservativeness or --mem-fraction-static, or lower --max-running-requests",
}
