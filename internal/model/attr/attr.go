// Package attr holds the attribute keys that users see.
package attr

// Our own keys.
const (
	Engine    = "phasetree.engine"
	Instance  = "phasetree.instance"
	Met       = "phasetree.met"
	Objective = "phasetree.objective"
	Note      = "phasetree.note"
	Outcome   = "phasetree.outcome"
	Phase     = "phasetree.phase"
	Probe     = "phasetree.probe"
	RequestID = "phasetree.request.id"
	Retracted = "phasetree.retraction.seconds"
	Role      = "phasetree.role"
	Sequence  = "phasetree.sequence"
	Share     = "phasetree.share"
	Timing    = "phasetree.timing"
	TPOT      = "phasetree.tpot"
	TTFT      = "phasetree.ttft"
	Worker    = "phasetree.worker"
)

// Keys of a scope whose requests were made from records. The processor removes them.
const (
	StandsInFor   = "phasetree.stands_in_for"
	SpansExpected = "phasetree.spans_expected"
)

// Keys of the GenAI conventions. They are spelled out because the Go semconv
// packages stopped carrying them.
const (
	CachedTokens   = "gen_ai.usage.cache_read.input_tokens"
	ConversationID = "gen_ai.conversation.id"
	FinishReasons  = "gen_ai.response.finish_reasons"
	InputTokens    = "gen_ai.usage.input_tokens"
	Model          = "gen_ai.request.model"
	Operation      = "gen_ai.operation.name"
	OutputTokens   = "gen_ai.usage.output_tokens"
	Provider       = "gen_ai.provider.name"
	ResponseID     = "gen_ai.response.id"
	ResponseModel  = "gen_ai.response.model"
	Stream         = "gen_ai.request.stream"
)

// Keys that vLLM introduced and that other engines took over.
const (
	EngineRequestID  = "gen_ai.request.id"
	CompletionTokens = "gen_ai.usage.completion_tokens"
	PromptTokens     = "gen_ai.usage.prompt_tokens"
	MaxTokens        = "gen_ai.request.max_tokens"
	LatencyE2E       = "gen_ai.latency.e2e"
	LatencyQueue     = "gen_ai.latency.time_in_queue"
	LatencyTTFT      = "gen_ai.latency.time_to_first_token"
)

// Keys of the general conventions.
const (
	ErrorType         = "error.type"
	ServiceInstanceID = "service.instance.id"
	ServiceName       = "service.name"
)

// Scope names the instrumentation scope of all that we produce.
const Scope = "phasetree"
