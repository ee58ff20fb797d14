"""The parts of the rig that are not vLLM: the worker, and the pace of the KV link.

No model runs. As on a GPU, a step is launched at once and its result is ready later: after a
time that grows with the scheduled tokens. The tokens are random.
"""

import os
import random
import time
from pathlib import Path
from types import SimpleNamespace

import torch
from vllm.distributed import kv_transfer, parallel_state
from vllm.v1.attention.backend import AttentionBackend
from vllm.v1.core.single_type_kv_cache_manager import FullAttentionManager
from vllm.v1.kv_cache_interface import AttentionSpec
from vllm.v1.outputs import AsyncModelRunnerOutput, ModelRunnerOutput
from vllm.v1.worker.gpu.kv_connector import get_kv_connector
from vllm.v1.worker.utils import allocate_kv_cache
from vllm.v1.worker.worker_base import CompilationTimes, WorkerBase

import observer

# Milliseconds: of a step, and of each token and sequence in it; of a KV transfer, and of each token in it.
STEP, TOKEN, SEQUENCE, TRANSFER, TRANSFER_TOKEN = 12.0, 0.12, 0.4, 6.0, 0.06
FIRST_WORD, VOCAB = 3, 1000


def link_slowdown():
    """The number in the file RIG_LINK, which a test may change while the server runs."""
    return float(Path(os.environ["RIG_LINK"]).read_text())


def step_slowdown():
    """Likewise for the steps, in the file RIG_PACE."""
    return float(Path(os.environ["RIG_PACE"]).read_text())


class NoAttention(AttentionBackend):
    """Only a name and a cache layout, which NIXL's handshake compares."""

    get_name = staticmethod(lambda: "CUSTOM")
    get_impl_cls = get_builder_cls = staticmethod(lambda: None)


def pace(nixl, rng):
    """Loopback is too fast to show, so a pull stays in progress for a time that grows with the prompt."""
    agent, read, pulls = nixl.nixl_wrapper, nixl._read_blocks, {}
    check, telemetry = agent.check_xfer_state, agent.get_xfer_telemetry

    def read_blocks(**kwargs):
        posted, rid = time.time_ns(), kwargs["request_id"]
        result = read(**kwargs)
        tokens = len(kwargs["local_block_descs_ids"]) * nixl.block_size
        ms = (TRANSFER + TRANSFER_TOKEN * tokens) * rng.uniform(0.7, 1.5) * link_slowdown()
        for handle in nixl._recving_transfers.get(rid, ()):
            pulls[id(handle)] = SimpleNamespace(rid=rid, posted=posted, due=posted + int(ms * 1e6))
            observer.note(rid, "kv_sent", posted)
        return result

    def check_xfer_state(handle):
        pull, now = pulls[id(handle)], time.time_ns()
        if now < pull.due:
            return "PROC"
        state = check(handle)
        if state == "PROC":  # the real transfer is the slower one
            pull.due = now
        return state

    def get_xfer_telemetry(handle):
        pull, result = pulls.pop(id(handle)), telemetry(handle)
        # NIXL's clock runs until the poll that finds the pull done, unless it was done when posted.
        if result.xferDuration * 1000 < pull.due - pull.posted:
            result = SimpleNamespace(
                xferDuration=(time.time_ns() - pull.posted) // 1000,
                postDuration=result.postDuration,
                totalBytes=result.totalBytes,
                descCount=result.descCount,
            )
        observer.note(pull.rid, "kv_seen")
        return result

    nixl._read_blocks = read_blocks
    agent.check_xfer_state, agent.get_xfer_telemetry = check_xfer_state, get_xfer_telemetry


class Pending(AsyncModelRunnerOutput):
    def __init__(self, output, ready_at, take_transfers):
        self.output, self.ready_at, self.take_transfers = output, ready_at, take_transfers

    def get_output(self):
        time.sleep(max(self.ready_at - time.time(), 0))
        if self.take_transfers:
            self.take_transfers(self.output)
        return self.output

    def get_kv_connector_output(self):
        return self.output.kv_connector_output


class SleepWorker(WorkerBase):
    def init_device(self):
        self.device = torch.device("cpu")
        self.rng = random.Random(0)
        self.known = {}  # request id -> prompt plus generated tokens so far
        self.busy_until = 0
        parallel_state._TP = parallel_state._PP = SimpleNamespace(  # a group of one needs no sockets
            rank_in_group=0, world_size=1, broadcast_object=lambda value, src: value, destroy=lambda: None
        )

    def load_model(self, **_):
        pass

    def get_supported_tasks(self):
        return ("generate",)

    def get_kv_cache_layer_configs(self):
        spec = AttentionSpec(
            block_size=self.cache_config.block_size,
            num_kv_heads=1,
            head_size=self.model_config.get_head_size(),
            dtype=torch.float32,
        )
        return {"layers.0.attn": FullAttentionManager.layer_config(spec)}

    def determine_available_memory(self):
        return 1 << 26  # the block count is set by --num-gpu-blocks-override

    def initialize_from_config(self, config):
        self.cache_config.num_gpu_blocks = config.num_blocks
        kv_transfer.ensure_kv_transfer_initialized(self.vllm_config, config)
        caches = allocate_kv_cache(config, self.device, self.cache_config.get_resolved_kv_cache_layout())
        self.connector = get_kv_connector(self.vllm_config, config, caches, None)
        self.caches = caches  # NIXL holds only their addresses
        if kv_transfer.has_kv_transfer_group():
            pace(kv_transfer.get_kv_transfer_group().connector_worker, self.rng)

    def get_kv_connector_handshake_metadata(self):
        return {(0, 0): kv_transfer.get_kv_transfer_group().get_handshake_metadata()}

    def next_kv_transfer_poll_time(self):
        return self.connector.next_poll_time()

    def poll_kv_transfers(self):
        self.connector.poll()

    def compile_or_warm_up_model(self):
        return CompilationTimes(0, 0)

    def shutdown(self):
        kv_transfer.ensure_kv_transfer_shutdown()

    def execute_model(self, step):
        self.connector.handle_preemptions(step)
        for rid in step.finished_req_ids:
            self.known.pop(rid, None)
        if not step.total_num_scheduled_tokens:
            return self.connector.no_forward(step)
        cached = step.scheduled_cached_reqs
        done_before = dict(zip(cached.req_ids, cached.num_computed_tokens, strict=True))
        for new in step.scheduled_new_reqs:  # a preempted request comes back as a new one
            self.known[new.req_id] = len(new.prefill_token_ids)
            done_before[new.req_id] = new.num_computed_tokens

        output = ModelRunnerOutput(req_ids=list(step.num_scheduled_tokens))
        output.sampled_token_ids = []
        for rid, count in step.num_scheduled_tokens.items():
            prefilled = done_before[rid] + count >= self.known[rid]
            self.known[rid] += prefilled
            output.sampled_token_ids.append([self.rng.randrange(FIRST_WORD, VOCAB)] if prefilled else [])
        ms = (STEP + TOKEN * step.total_num_scheduled_tokens + SEQUENCE * len(output.req_ids)) * step_slowdown()
        self.busy_until = max(self.busy_until, time.time()) + ms * self.rng.uniform(0.92, 1.08) / 1e3

        self.connector.pre_forward(step)
        self.connector.finish_forward()
        self.pending = Pending(output, self.busy_until, self.connector.transfer_results_taker())
        output.kv_connector_output = self.connector.post_forward(step.finished_req_ids)

    def sample_tokens(self, _grammar):
        return self.pending
