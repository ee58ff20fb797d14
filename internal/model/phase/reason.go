package phase

// Reason says why a phase was not made.
type Reason uint8

// The reasons. The set is closed because they label a metric.
const (
	Missing      Reason = iota // the engine left a duration out
	Invalid                    // negative, not finite, or of the wrong type
	TooLarge                   // does not fit in the request span
	SpansMissing               // the spans that time the phases never came
	Malformed                  // the request span has no ids, or ends before it starts
	NumReasons
)

var reasons = [NumReasons]string{"missing_duration", "invalid_duration", "duration_too_large", "spans_missing", "malformed_span"}

// String is the value of the metric's reason attribute.
func (r Reason) String() string { return reasons[r] }
