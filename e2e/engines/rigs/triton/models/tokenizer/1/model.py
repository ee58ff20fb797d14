"""A stand-in tokenizer that is slower than any prefill of the tests, and must not be taken for the LLM."""

import time

import triton_python_backend_utils as pb

from truth import note


class TritonPythonModel:
    def execute(self, requests):
        (request,) = requests
        time.sleep(0.3)
        note(request.request_id(), "queued")  # for the next step
        text = pb.get_input_tensor_by_name(request, "text_input").as_numpy()
        return [pb.InferenceResponse([pb.Tensor("text_output", text)])]
