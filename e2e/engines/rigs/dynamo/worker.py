"""A stand-in engine on Dynamo's real worker runtime: it sleeps, and notes when.

It registers and replies as Dynamo's vLLM worker does. Usage: worker.py aggregated|prefill|decode MODEL
"""

import asyncio
import os
import sys

from dynamo.llm import ModelInput, ModelRuntimeConfig, ModelType, WorkerType, register_model
from dynamo.runtime import DistributedRuntime

from truth import note

SLOTS = 2
# Seconds.
PREFILL, PREFILL_TOKEN, TRANSFER_TOKEN, STEP = 0.030, 0.0004, 0.0001, 0.015
WORD = 260  # " the"

slots = asyncio.Semaphore(SLOTS)


async def aggregated(request, context):
    note(context.id(), "queued")
    async with slots:
        await compute_prompt(request)
        async for reply in generate(request, context):
            yield reply


async def prefill(request, context):
    note(context.id(), "queued")
    async with slots:
        await compute_prompt(request)
    note(context.id(), "prefilled")
    yield {"token_ids": [WORD], "disaggregated_params": {"handle": context.id()}, "completion_usage": usage(request, 1)}


async def decode(request, context):
    note(context.id(), "kv_sent")
    await asyncio.sleep(TRANSFER_TOKEN * len(request["token_ids"]))
    note(context.id(), "kv_seen")
    async with slots:
        await asyncio.sleep(STEP)
        async for reply in generate(request, context):
            yield reply


async def compute_prompt(request):
    await asyncio.sleep(PREFILL + PREFILL_TOKEN * len(request["token_ids"]))


async def generate(request, context):
    tokens, reply = request["stop_conditions"]["max_tokens"], {"token_ids": [WORD], "index": 0}
    note(context.id(), "first_token")
    for _ in range(tokens - 1):
        yield reply
        await asyncio.sleep(STEP)
    note(context.id(), "last_token")
    yield {**reply, "finish_reason": "length", "completion_usage": usage(request, tokens)}


def usage(request, tokens):
    prompt = len(request["token_ids"])
    return {"prompt_tokens": prompt, "completion_tokens": tokens, "total_tokens": prompt + tokens}


async def main(role, model):
    answers = ModelType.Chat | ModelType.Completions
    handler, component, model_type, worker_type, needs = {
        "aggregated": (aggregated, "backend", answers, WorkerType.Aggregated, []),
        "prefill": (prefill, "prefill", ModelType.Prefill, WorkerType.Prefill, [[WorkerType.Decode]]),
        "decode": (decode, "backend", answers, WorkerType.Decode, [[WorkerType.Prefill]]),
    }[role]
    config = ModelRuntimeConfig()
    config.total_kv_blocks, config.max_num_seqs, config.max_num_batched_tokens = 4096, SLOTS, 2048
    runtime = DistributedRuntime(asyncio.get_running_loop(), "file", "tcp")
    endpoint = runtime.endpoint(f"dynamo.{component}.generate")
    await register_model(
        ModelInput.Tokens,
        model_type,
        endpoint,
        os.path.realpath(model),
        model,
        worker_type=worker_type,
        needs=needs,
        kv_cache_block_size=64,
        runtime_config=config,
    )
    await endpoint.serve_endpoint(handler, metrics_labels=[("model", model)])


asyncio.run(main(*sys.argv[1:]))
