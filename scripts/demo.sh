#!/bin/sh
# Sends recorded vLLM requests through the collector, which draws them.
set -eu
cd "$(dirname "$0")/.."

bin/otelcol-phasetree --config config/demo.yaml &
collector=$!
trap 'kill "$collector" 2>/dev/null || true' EXIT

# replay retries while the collector starts.
sent=$(bin/phasetree replay internal/engine/vllm/testdata/preemption.otlp.jsonl --to "http://localhost:${PHASETREE_DEMO_PORT:-14318}")
kill "$collector"
wait "$collector"
trap - EXIT

echo "$sent vLLM recorded one flat span per request; the collector added the phases above."
echo "Now why, and because of whom, in a recording of short chats beside a few huge prompts:"
echo
bin/phasetree explain --slo ttft=500ms,tpot=50ms --sort tpot --slowest 1 internal/engine/vllm/testdata/causes/noisy.traces.jsonl.gz
echo "To see your own server's requests: make run"
