dynamo:
dynamo/sglang: {backend: sglang}
dynamo/bad: {backend: trtllm}
