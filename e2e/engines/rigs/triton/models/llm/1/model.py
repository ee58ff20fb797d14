"""A stand-in LLM that serves one request at a time, so that others wait in Triton's queue. It sleeps, and notes when.

Its input is the number of prompt tokens, then of tokens to stream.
"""

import time

import numpy as np
import triton_python_backend_utils as pb

from truth import note

# Seconds.
PREFILL_TOKEN, STEP = 0.0005, 0.015


class TritonPythonModel:
    def execute(self, requests):
        for request in requests:
            note(request.request_id(), "scheduled")
            prompt, tokens = map(int, pb.get_input_tensor_by_name(request, "text_input").as_numpy()[0].split())
            sender = request.get_response_sender()
            for n in range(tokens):
                time.sleep(STEP if n else PREFILL_TOKEN * prompt)
                note(request.request_id(), "last_token" if n == tokens - 1 else "first_token")
                sender.send(pb.InferenceResponse([pb.Tensor("text_output", np.array(["a"], dtype=object))]))
            sender.send(flags=pb.TRITONSERVER_RESPONSE_COMPLETE_FINAL)
