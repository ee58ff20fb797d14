#!/bin/sh
# Usage: install.sh ENGINE DIR
# Installs an engine into DIR/env, and its model into DIR/model, unless DIR has these versions already.
set -eu
engine=$1
rig=$(dirname "$(realpath "$0")")/$engine
dir=$(realpath -m "$2")
if cmp -s "$rig/requirements.txt" "$dir/installed"; then exit; fi
rm -rf "$dir"
mkdir -p "$dir"
cd "$dir"
export HF_HUB_DISABLE_TELEMETRY=1 HF_HOME="$dir/hub"

conda() { micromamba create -y -q -p "$dir/env" -c conda-forge pip "$@"; }
pip() { env/bin/python -m pip install -q --no-cache-dir --no-compile --root-user-action ignore -r "$rig/requirements.txt" "$@"; }
smollm() { env/bin/hf download --local-dir model HuggingFaceTB/SmolLM2-135M-Instruct config.json generation_config.json tokenizer.json tokenizer_config.json "$@"; }

case $engine in
vllm)
	conda python=3.11
	pip --no-deps
	env/bin/python "$rig/model.py" model
	;;
sglang)
	conda python=3.11 'pytorch=2.13.0=cpu*' 'torchvision=0.28.0=cpu*' rdma-core libnuma libcurl
	pip --no-deps
	smollm model.safetensors
	;;
dynamo)
	# From Python 3.11 on, ai-dynamo needs a simulator that the tests have no use for.
	conda python=3.10
	pip --only-binary :all:
	smollm
	;;
triton)
	conda python=3.10
	pip --only-binary :all:
	ln -s env/lib/python3.10/site-packages/pytriton/tritonserver server
	cp server/python_backend_stubs/3.10/triton_python_backend_stub server/backends/python/
	;;
esac
cp "$rig/requirements.txt" installed
