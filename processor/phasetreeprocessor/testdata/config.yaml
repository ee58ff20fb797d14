phasetree:
phasetree/all:
  wait: 2s
  engine_detail: drop
  keep_content: true
  copy_attributes: [tenant]
  skip_engines: [vllm]
  triton: {llm_models: [tensorrt_llm]}
phasetree/bad:
  wait: 0s
  engine_detail: hide
  copy_attributes: [gen_ai.usage.input_tokens]
  skip_engines: [ollama]
  triton: {llm_models: [""]}
