"""A plug-in that notes the truth from inside vLLM's scheduler, and changes nothing."""

import functools
import time

import truth


def note(engine_request_id, event, at=None):
    # The scheduler's id is the span's with a random suffix.
    truth.note(engine_request_id.rpartition("-")[0], event, at)


def wall(monotonic_seconds):
    # Of three readings, keep the one least disturbed by a context switch.
    readings = [(time.monotonic_ns(), time.time_ns(), time.monotonic_ns()) for _ in range(3)]
    before, now, after = min(readings, key=lambda r: r[2] - r[0])
    return int(monotonic_seconds * 1e9) + now - (before + after) // 2


def on_event(_result, request, *_, **__):
    event = request.events[-1]
    note(request.request_id, event.type.name.lower(), wall(event.timestamp))


def on_outputs(batches, *_, **__):
    for batch in batches.values():
        for output in batch.outputs:
            note(output.request_id, "first_token", wall(batch.timestamp))
            if output.finish_reason is not None:
                note(output.request_id, "last_token", wall(batch.timestamp))


@functools.cache  # vLLM may load a plug-in twice
def install():
    from vllm.v1.core.sched.scheduler import Scheduler
    from vllm.v1.request import Request

    truth.observe(Request, "record_event", after=on_event)
    truth.observe(Scheduler, "update_from_output", after=on_outputs)
