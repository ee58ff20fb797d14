package attr

// The keys of a cause span. It has neither Engine nor Phase, by which queries
// find request spans and phase spans, and so it names those under its own keys.
const (
	Cause              = "phasetree.cause"
	CauseEngine        = "phasetree.cause.engine"
	CausePhase         = "phasetree.cause.phase"
	CauseRequest       = "phasetree.cause.request_span_id"
	CauseSeconds       = "phasetree.cause.seconds"
	CauseSlots         = "phasetree.cause.slots"
	CulpritInputTokens = "phasetree.culprit.input_tokens"
	CulpritSeconds     = "phasetree.culprit.seconds"
)
