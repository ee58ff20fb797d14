package vllm

import "github.com/phasetree/phasetree/internal/model/phase"

var causes = map[phase.CauseKind]string{
	phase.SlotsFull:     "raise --max-num-seqs if the KV cache has room; otherwise add replicas",
	phase.KVCacheFull:   "raise --gpu-memory-utilization, use --kv-cache-dtype fp8, or add replicas",
	phase.OtherPrefills: "lower --max-num-batched-tokens or set --long-prefill-token-threshold, cap prompts with --max-model-len, or give long prompts servers of their own",
	phase.Preempted:     "lower --max-num-seqs, or make room with --gpu-memory-utilization or --kv-cache-dtype fp8",
	phase.LargeBatch:    "lower --max-num-seqs, which trades queueing for faster tokens, or add replicas",
	phase.SlowServer:    "no flag helps: look for a throttled or shared GPU, a starved CPU, or a change that was just rolled out",
}
