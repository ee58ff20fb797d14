package workload

import (
	"fmt"
	"time"

	"go.opentelemetry.io/collector/pdata/ptrace"
)

const tail = 500 * time.Microsecond

func (r *request) usage(to ptrace.Span) {
	put(to.Attributes(), num("gen_ai.usage.prompt_tokens", 500), num("gen_ai.usage.completion_tokens", r.tokens),
		double("gen_ai.request.top_p", 1), num("gen_ai.request.max_tokens", r.tokens), num("gen_ai.request.n", 1))
}

func vllm(r *request) {
	r.usage(r.span(1, 0, "llm_request", 0, r.last()+tail,
		latency("time_to_first_token", first), latency("e2e", r.last()), latency("time_in_queue", Queue),
		latency("time_in_model_prefill", Prefill), latency("time_in_model_decode", r.last()-first),
		latency("time_in_model_inference", r.last()-scheduled), str("gen_ai.request.id", "chatcmpl-"+r.id())))
}

func tensorRT(r *request) {
	r.usage(r.span(1, 0, "llm_request", intake, r.last()+tail,
		latency("time_to_first_token", first-intake), latency("e2e", r.last()-intake), latency("time_in_queue", Queue),
		latency("kv_cache_transfer_time", 0), num("gen_ai.request.id", r.number), str("gen_ai.response.finish_reasons", `["length"]`)))
}

// sglang is at the default trace level, 3.
func sglang(r *request) {
	const root, tokenizer, scheduler, decode, steps = 1, 2, 3, 4, 10
	host := str("host_id", "9b4742e2")
	r.span(5, tokenizer, "tokenize", 0, intake/4)
	r.span(6, tokenizer, "api_server_dispatch", intake/4, intake/2)
	r.span(tokenizer, root, "Tokenizer(host:9b4742e2 | pid:101)", 0, intake/2, host, num("pid", 101), str("thread_label", "Tokenizer"))
	r.span(7, scheduler, "request_process", intake/2, intake)
	r.span(8, scheduler, "prefill_waiting", intake, scheduled)
	r.span(9, scheduler, "prefill_forward", scheduled, first)
	for n := 1; n < r.tokens; n++ {
		step := r.span(steps+n, decode, "decode_loop", token(n-1), token(n), num("decode_ct", n-1))
		r.event(step, "schedule", token(n-1), str("bid", "0x1f3a9c04"), num("batch_size", 8), str("forward_mode", "decode"))
	}
	r.span(decode, scheduler, "decode_forward", first, r.last())
	r.span(scheduler, root, "Scheduler [TP 0]  [PP 0] (host:9b4742e2 | pid:102)", intake/2, r.last(),
		host, num("pid", 102), num("tp_rank", 0), num("pp_rank", 0), str("thread_label", "Scheduler"))
	r.usage(r.span(root, 0, " Req "+r.id()[24:], 0, r.last()+tail, str("rid", r.id()), str("module", "sglang::request"),
		str("gen_ai.request.id", r.id()), str("gen_ai.response.model", "Qwen/Qwen3-8B"), str("gen_ai.response.finish_reasons", `["length"]`),
		latency("time_to_first_token", first), latency("time_in_model_prefill", first)))
}

// triton streams over HTTP from a backend that hands the work off.
func triton(r *request) {
	const root, model, compute = 1, 2, 3
	span := r.span(compute, model, "compute", scheduled, scheduled+tail)
	for _, name := range []string{"COMPUTE_START", "COMPUTE_INPUT_END", "COMPUTE_OUTPUT_START", "COMPUTE_END"} {
		r.event(span, name, scheduled)
	}
	span = r.span(model, root, "llm", intake, scheduled+tail,
		str("triton.model_name", "llm"), num("triton.model_version", 1), num("triton.trace_id", r.number), num("triton.trace_parent_id", 0))
	r.event(span, "REQUEST_START", intake)
	r.event(span, "QUEUE_START", intake)
	r.event(span, "REQUEST_END", scheduled+tail)
	span = r.span(root, 0, "InferRequest", 0, r.last()+tail)
	r.event(span, "HTTP_RECV_START", -tail)
	r.event(span, "HTTP_RECV_END", 0)
	for n := range r.tokens {
		r.event(span, "INFER_RESPONSE_COMPLETE", token(n))
		r.event(span, "HTTP_SEND_START", -time.Hour)
		r.event(span, "HTTP_SEND_END", -time.Hour)
	}
}

// tgi leaves out the traces of its batches.
func tgi(r *request) {
	const handler, generate, stream, schedule, queued, steps = 1, 2, 3, 4, 5, 10
	span := func(id, parent int, name, module string, from, to time.Duration, attrs ...attribute) {
		s := r.span(id, parent, name, from, to, str("code.filepath", "router/src/infer/mod.rs"), str("code.namespace", "text_generation_router"+module),
			num("code.lineno", 100), num("thread.id", 3), str("thread.name", "tokio-runtime-worker"), num("busy_ns", 9000), num("idle_ns", int(to-from)))
		put(s.Attributes(), attrs...)
	}
	const send = 20 * time.Microsecond
	span(queued, schedule, "queued", "_v3::queue", intake, scheduled)
	for n, from := 0, scheduled; n < r.tokens; n, from = n+1, token(n)+send {
		span(steps+2*n, steps+2*n+1, "send_generation", "_v3::backend", token(n), token(n)+send,
			str("generation", fmt.Sprintf(`Generation { request_id: %d, prefill_tokens: None, tokens: Some(Tokens { ids: [7], texts: ["secret"] }) }`, r.number)))
		span(steps+2*n+1, schedule, "infer", "_v3::backend", from, token(n)+send)
	}
	end, inference := r.last()+send, r.last()-scheduled
	span(schedule, stream, "schedule", "_v3::backend", intake, end)
	span(stream, generate, "generate_stream", "::infer", 0, end)
	span(generate, handler, "generate", "::infer", 0, end)
	span(handler, 0, "generate", "::server", 0, r.last()+tail, str("parameters", `GenerateParameters { best_of: None, stop: ["secret"] }`),
		str("total_time", r.last().String()), str("validation_time", intake.String()), str("queue_time", Queue.String()),
		str("inference_time", inference.String()), str("time_per_token", (inference/time.Duration(r.tokens)).String()))
}
