"""Notes the truth from inside SGLang's scheduler. It reads neither SGLang's time stats nor its spans."""

import time

from sglang.srt.disaggregation.base.conn import KVPoll
from sglang.srt.disaggregation.decode import DecodeTransferQueue
from sglang.srt.disaggregation.mooncake.conn import MooncakeKVManager, MooncakeKVReceiver
from sglang.srt.managers.scheduler import Scheduler

from truth import note, observe

# The transfer engine knows a request only by its bootstrap room.
in_room = {}


def on_queued(_scheduler, req, *_, **__):
    in_room[req.bootstrap_room] = req.rid
    note(req.rid, "queued")


def on_batch(_scheduler, batch, *_, **__):
    for req in batch.reqs:
        note(req.rid, "scheduled")
        if batch.forward_mode.is_decode():
            note(req.rid, "decoding")


def on_result(_scheduler, batch, *_, **__):
    # The step's tokens exist from now on, but which requests have one shows only once the result is processed.
    batch.rig_result_at = time.time_ns()


def on_processed(_result, _scheduler, batch, *_, **__):
    for req in batch.reqs:
        if req.output_ids:
            note(req.rid, "first_token", batch.rig_result_at)
        if req.finished():
            note(req.rid, "last_token", batch.rig_result_at)


def on_send(_scheduler, req, end_idx=None):
    # A cached prefix and earlier chunks leave during the prefill. Only the last part ends it.
    if (req.extend_end if end_idx is None else end_idx) >= len(req.origin_input_ids):
        note(req.rid, "kv_sent")


def on_status(_manager, room, status, *_, **__):
    # This runs on the thread that moves the bytes, so it does not wait for the scheduler's poll.
    if status == KVPoll.Success and room in in_room:
        note(in_room[room], "kv_moved")


def on_reserved(_result, receiver, *_, **__):
    note(in_room[receiver.bootstrap_room], "kv_reserved")


def install():
    observe(Scheduler, "_add_request_to_queue", before=on_queued)
    observe(Scheduler, "run_batch", before=on_batch)
    observe(Scheduler, "process_batch_result", before=on_result, after=on_processed)
    observe(Scheduler, "send_kv", before=on_send)
    observe(MooncakeKVManager, "update_status", before=on_status)
    observe(MooncakeKVReceiver, "send_metadata", after=on_reserved)
    observe(DecodeTransferQueue, "_commit_transfer_to_req", after=lambda _r, _queue, leg: note(leg.req.rid, "kv_seen"))
