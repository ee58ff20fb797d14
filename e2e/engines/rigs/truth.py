"""What really happened to each request, by the rig's own clock: one line an event, in the file RIG_TRUTH."""

import functools
import json
import os
import time


def note(request_id, event, at=None):
    """Records an event, at a time in Unix nanoseconds. Only a request's first of each name counts."""
    with open(os.environ["RIG_TRUTH"], "a") as file:
        file.write(json.dumps({"id": request_id, "event": event, "at": at or time.time_ns()}) + "\n")


def observe(cls, method, before=None, after=None):
    """Calls before with a method's arguments, and after with its result and arguments."""
    real = getattr(cls, method)

    @functools.wraps(real)
    def observed(*args, **kwargs):
        if before:
            before(*args, **kwargs)
        result = real(*args, **kwargs)
        if after:
            after(result, *args, **kwargs)
        return result

    setattr(cls, method, observed)
