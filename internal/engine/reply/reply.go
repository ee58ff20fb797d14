// Package reply reads an inference server's HTTP reply as it passes, and places
// the request's phases. It knows the formats that engines share; their own
// packages add fields and timings. No prompt or generated text is kept.
package reply

import (
	"regexp"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/base/jsonpick"
	"github.com/phasetree/phasetree/internal/model/phase"
)

// The values of gen_ai.operation.name.
const (
	Chat           = "chat"
	TextCompletion = "text_completion"
	Embeddings     = "embeddings"
)

// maxFinishReasons is the most choices that OpenAI's API allows.
const maxFinishReasons = 128

// Fields says what the fields of a reply mean.
type Fields = jsonpick.Fields[Reply]

// Reply is what a reply said, and when.
type Reply struct {
	// Engine names the engine, if the reply gave it away.
	Engine    string
	ID, Model string

	// Input includes Cached.
	Input, Output, Cached phase.Count
	// Values holds the fields that engines keep.
	Values Values

	// Generations counts the choices or prompts that were answered.
	Generations   int
	FinishReasons []string
	// Aborted is set if the engine says that it was told to stop.
	Aborted bool
	// Failed is set if the reply holds an error; ErrorType is its code, if any.
	Failed    bool
	ErrorType string

	// Began is when the first byte came, and Ended when the reply said that it
	// was over. FirstOutput and LastOutput bound the generated output.
	Began, FirstOutput, LastOutput, Ended pcommon.Timestamp
	Gaps                                  Gaps

	now       pcommon.Timestamp
	done      bool // the stream's end mark was seen
	toolCall  bool
	anthropic anthropicUsage
}

// SawOutput notes that generated output has just arrived.
func (r *Reply) SawOutput() {
	switch {
	case r.FirstOutput == 0:
		r.FirstOutput = r.now
	case r.now > r.LastOutput:
		r.Gaps.add(phase.Between(r.LastOutput, r.now))
	}
	r.LastOutput = r.now
}

// Finish notes that one generation has ended.
func (r *Reply) Finish(reason string) {
	r.Ended = r.now
	switch reason {
	case "error", "parse_error":
		r.Failed, r.ErrorType = true, reason
	case "abort", "cancelled":
		r.Aborted = true
	}
	if len(r.FinishReasons) < maxFinishReasons {
		r.FinishReasons = append(r.FinishReasons, reason)
	}
}

// Done notes the stream's end mark.
func (r *Reply) Done() {
	r.done = true
	if r.Ended == 0 {
		r.Ended = r.now
	}
}

// OnText is the visitor of a field that holds generated text.
func OnText(r *Reply, v jsonpick.Value) {
	if v.HasText() {
		r.SawOutput()
	}
}

// OnToolCall is the visitor of a field that holds generated tool calls.
func OnToolCall(r *Reply, v jsonpick.Value) {
	if v.Kind == jsonpick.Object || v.HasText() {
		r.toolCall = true
		r.SawOutput()
	}
}

// OnFinishReason is the visitor of a field that says why a generation ended.
func OnFinishReason(r *Reply, v jsonpick.Value) {
	if v.HasText() {
		r.Finish(code(v))
	}
}

// SetCount stores v if it is a count.
func SetCount(count *phase.Count, v jsonpick.Value) {
	if n, ok := v.Number(); ok {
		*count = phase.CountOf(int64(n))
	}
}

const otherCode = "_OTHER"

var codePattern = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_.]{0,47}$`)

// code lets through only what looks like a constant, since prose may quote the prompt.
func code(v jsonpick.Value) string {
	if v.Kind == jsonpick.String && codePattern.Match(v.Raw) {
		return string(v.Raw)
	}
	return otherCode
}
