package main

import "github.com/grafana/grafana-foundation-sdk/go/units"

// Metrics, as Prometheus spells them.
const (
	duration    = "gen_ai_server_request_duration_seconds"
	firstToken  = "gen_ai_server_time_to_first_token_seconds"
	perToken    = "gen_ai_server_time_per_output_token_seconds"
	tokenGap    = "phasetree_inter_token_latency_seconds"
	enginePhase = "phasetree_engine_phase_duration_seconds"
	tracedPhase = "phasetree_phase_duration_seconds"
	running     = "phasetree_requests_running"
	waiting     = "phasetree_requests_waiting"
	awaitingKV  = "phasetree_requests_awaiting_kv"
	finished    = "phasetree_requests_finished_total"
	traced      = "phasetree_requests_traced_total"
	abandoned   = "phasetree_requests_abandoned_total"
	judged      = "phasetree_requests_objective_total"
	causes      = "phasetree_cause_duration_seconds_total"
	kvCache     = "phasetree_kv_cache_utilization_ratio"
	input       = "phasetree_tokens_input_total"
	output      = "phasetree_tokens_output_total"
	cached      = "phasetree_tokens_cached_total"
	preemptions = "phasetree_preemptions_total"
)

const (
	transfers = phase + `="kv_transfer"`
	// Ollama is not scraped, and a target that is down has only up.
	anyServer = `__name__=~"up|` + finished + "|" + traced + `"`
	// A vLLM request that its client gave up on leaves no trace anywhere.
	leftOut = " vLLM neither counts nor traces a request whose client left: see those abandoned."
)

// requests counts each one that was served, once.
var requests = frontmost(rate(finished, once, admitted))

// prompted also counts those that were abandoned, whose tokens vLLM counts all the same.
var prompted = requests + " or " + rate(abandoned, once)

var variables = []struct{ name, label, from string }{
	{"cluster", cluster, "{" + anyServer + ", " + pod + `!=""}`},
	{"namespace", namespace, "{" + anyServer + ", " + cluster + `=~"$cluster"}`},
	{"engine", engine, "{" + anyServer + "}"},
	{"model", model, `{__name__=~"` + running + "|" + finished + "|" + traced + `", ` + engine + `=~"$engine"}`},
	{"pod", pod, "{" + anyServer + ", " + namespace + `=~"$namespace", ` + engine + `=~"$engine"}`},
	{"phase", phase, tracedPhase + "_count"},
}

type panel struct {
	title, help, unit string
	queries           []query
	exemplars         bool
	// ranking shows one bar for each line, at the end of the time range.
	ranking bool
}

func graph(title, unit, help string, queries ...query) panel {
	return panel{title: title, help: help, unit: unit, queries: queries}
}

// questions are in the order in which someone on call asks them.
var questions = []struct {
	title  string
	panels []panel
}{
	{"Are we meeting our objectives, and what costs most?", []panel{
		graph("Share of requests that met each objective", units.PercentUnit, "Of traced requests. Empty until phase_metrics has objectives. Each leg of a disaggregated request is judged by its own times."+leftOut,
			perRole.and(objective).share(seenOnce(rate(judged, `phasetree_met="true"`)), seenOnce(rate(judged)))),
		{
			title: "What cost us the most time?", unit: units.Seconds, ranking: true,
			help:    "Seconds that traced requests lost in the chosen time range. Causes may overlap. A cause needs evidence, so sampled traces give few.",
			queries: []query{group{model, phase, cause}.sum(seenOnce(lost(causes))).top()},
		},
		graph("Time lost per second, by cause", units.Short, "At 3, three requests at any moment are held up by this cause. In a trace, a cause's span links to its culprit.",
			group{model, cause}.sum(seenOnce(rate(causes)))),
	}},
	{"Which model or pod is slow?", []panel{
		graph("Time to first token, p95", units.Seconds, "All traffic, in the engine's own buckets. A disaggregated request waits for both of its legs.",
			perRole.p95(rate(firstToken+"_bucket"))),
		graph("Request duration, p95", units.Seconds, "All traffic. It grows with the length of answers too.",
			perRole.p95(frontmost(rate(duration+"_bucket")))),
		graph("Slowest pods to the first token, p95", units.Seconds, "One pod above the rest points to that pod; all rising together, to load.",
			perPod.quantile(0.95, firstToken).top()),
		graph("Slowest pods to the last token, p95", units.Seconds, "For engines that do not time the first token.",
			perPod.quantile(0.95, duration).top()),
	}},
	{"In which phase?", []panel{
		graph("Mean time in each phase, all traffic", units.Seconds, "From the engine's own histograms, so sampling does not touch it. Engines differ in the phases that they time. The queue of a vLLM decode pod includes the KV transfer.",
			perRole.and(phase).ratio(rate(enginePhase+"_sum"), rate(enginePhase+"_count"))),
		graph("Time in each phase, p95 of traced requests", units.Seconds, "From spans, with the same fine buckets for every engine, without phases that failed or were aborted. kv_wait holds the prefill leg's queue, prefill and transfer, so never add it to them.",
			perRole.and(phase).tracedQuantile(0.95)),
	}},
	{"Show me such a request", []panel{{
		title: "Requests in the chosen phase, beside its p99", unit: units.Seconds, exemplars: true,
		help:    "Choose a phase at the top. Each dot is a request: point at it and follow trace_id. Prometheus must store exemplars, and the data source must link trace_id to Jaeger or Tempo.",
		queries: []query{perRole.and(phase).tracedQuantile(0.99, phase+`=~"$phase"`)},
	}}},
	{"Are we out of capacity, or is one pod hot?", []panel{
		graph("Requests waiting and running", units.Short, "Running that stays level while waiting grows means that the pods are full.",
			perRole.sum(series(waiting)).named("waiting"), perRole.sum(frontmost(series(running))).named("running")),
		graph("Pods with most requests waiting", units.Short, "A queue on every pod needs more pods. A queue on one needs better routing.",
			perPod.sum(series(waiting)).top()),
		graph("Requests per second", units.RequestsPerSecond, "Finished requests, without those rejected. A disaggregated one counts once."+leftOut,
			perModel.sum(requests)),
	}},
	{"Is the KV cache full, and preempting?", []panel{
		graph("Fullest KV caches", units.PercentUnit, "Near 100%, the engine admits nothing new and sets running requests aside.",
			perPod.show("max by (%s) (%s)", perPod, series(kvCache)).top()),
		graph("Preemptions per second", units.Short, "A preempted request is computed again. vLLM shows that as a long prefill or decode, never as queue.",
			perPod.sum(rate(preemptions)).top()),
	}},
	{"Did prompts grow, or cache hits fall?", []panel{
		graph("Prompt tokens per request", units.Short, "The mean, cached tokens and abandoned requests included.",
			perModel.ratio(rate(input, once), prompted)),
		graph("Share of prompt tokens found in a cache", units.PercentUnit, "In disaggregated serving, the prefill role's is the one that saves work. Empty for an engine that does not count cached tokens, such as older vLLM.",
			perRole.ratio(rate(cached), rate(input))),
	}},
	{"Is decode slower, or are answers longer?", []panel{
		graph("Time between tokens, p95", units.Seconds, "Some engines time each gap, others one mean for each request. The two do not compare.",
			perRole.p95(rate(tokenGap+"_bucket", once)).named("each gap"), perRole.p95(rate(perToken+"_bucket", once)).named("request's mean")),
		graph("Output tokens per request", units.Short, "The mean. If this rose and the time between tokens did not, nothing is slower.",
			perModel.ratio(rate(output, once), prompted)),
		graph("Tokens per second", units.Short, "A disaggregated request's prompt counts once.",
			perModel.sum(rate(input, once)).named("prompt"), perModel.sum(rate(output, once)).named("output")),
	}},
	{"Is it the KV transfer?", []panel{
		graph("KV transfer as the engine measures it, p95", units.Seconds, "Trust this one first. It is empty if the engine has no such histogram.",
			perRole.p95(rate(enginePhase+"_bucket", transfers))),
		graph("KV transfer and waits for it in traces, p95", units.Seconds, "vLLM does not time the transfer, so its figure is estimated. queue_or_transfer is a wait that may be for a slot or for the link: compare it with the panel beside this one. kv_wait is a decode leg's wait for the whole prefill leg.",
			perRole.and(phase, timing).tracedQuantile(0.95, phase+`=~"kv_transfer|queue_or_transfer|kv_wait"`)),
		graph("Requests waiting for a transfer", units.Short, "Growing while running requests do not: look at the link, not at capacity.",
			perRole.sum(series(awaitingKV))),
	}},
	{"Are requests failing, refused or abandoned?", []panel{
		graph("Requests per second by outcome", units.RequestsPerSecond, "Rejected means that the pod was too busy to admit it; unknown, that the engine counts all other endings together."+leftOut,
			perModel.and(outcome).sum(frontmost(rate(finished, once)))),
		graph("Share of requests that ended in an error", units.PercentUnit, "By role, since either leg can fail. SGLang and Triton count only some of their errors."+leftOut,
			perRole.share(rate(finished, outcome+`="error"`), frontmost(rate(finished, admitted)))),
		graph("Share of requests rejected", units.PercentUnit, "By role, since a prefill pod can reject a request that no decode pod then sees.",
			group{engine, role}.share(frontmost(rate(finished, outcome+`="rejected"`)), frontmost(rate(finished)))),
		graph("Share of requests abandoned", units.PercentUnit, "vLLM's requests whose client left after the first token, usually at its own timeout. A lower bound. The latencies of whole requests, and traces, show only the others.",
			perRole.ratio(rate(abandoned), rate(finished, admitted)+" or "+rate(abandoned))),
	}},
	{"Can I trust this view?", []panel{
		graph("Targets up and down", units.Short, "A target that is down is missing from every panel above. The collector's log says why. The variables do not apply: a target that never answered has no engine or model.",
			query{`count(up{` + pod + `!=""} == 1)`, "up"},
			group{pod, server}.show(`max by (%[1]s, %[2]s) (1 - up{%[1]s!=""}) > 0`, pod, server).named("down")),
		graph("Share of requests traced", units.PercentUnit, "Zero means that tracing is off, or that spans do not arrive. Below 100%, the panels from traces show a sample.",
			group{engine}.share(seenOnce(rate(traced)), frontmost(rate(finished, admitted)))),
		graph("Phases skipped per second", units.Short, "Phases that were left out, since the engine's spans were missing or impossible.",
			group{"engine", "reason"}.rare(own("processor_phasetree_skips")+" > 0", own("processor_phasetree_requests"))),
		graph("Requests forgotten per second", units.Short, "Forgotten: the processor's memory of unfinished requests was full or too old. Late: phases that could not be passed on.",
			group{"engine"}.rare(own("processor_phasetree_evictions"), own("processor_phasetree_requests")).named("forgotten"),
			group{"engine"}.rare(own("processor_phasetree_late_dropped"), own("processor_phasetree_requests")).named("late")),
		graph("Spans refused per second", units.Short, "Lost: the backend refused them for good. Pushed back: the gateway's memory or queue was full, and the sender may try again.",
			group{"exporter"}.rare(ours(own("exporter_send_failed_spans")), ours(own("exporter_sent_spans"))).named("lost"),
			group{"receiver"}.sum(ours(own("receiver_refused_spans"))).named("pushed back")),
		graph("Export queue in use", units.PercentUnit, "It grows while the backend is away, and traces come late.",
			group{"exporter"}.show("max by (exporter) (%s)", ours("otelcol_exporter_queue_size / otelcol_exporter_queue_capacity"))),
	}},
}
