package explain

import (
	"fmt"
	"strings"

	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/view/waterfall"
)

// HarmNote says what the request cost others; empty if nothing.
func (r *Record) HarmNote() string {
	if r.Harm == 0 {
		return ""
	}
	return fmt.Sprintf("its prefill stalled %s, by ~%s in all", Requests(r.Victims), waterfall.Duration(r.Harm))
}

// UnansweredText has a line for each count of requests that did not get their answer.
func (r *Report) UnansweredText() string {
	var b strings.Builder
	if r.Outcomes[metric.OutcomeSuccess] < r.Requests {
		fmt.Fprintf(&b, "Of %s with spans, %s\n", Requests(r.Requests), inWords(r.Outcomes))
	}
	r.writeCounted(&b)
	return b.String()
}

// MissingText has a line for each reason why slow phases have no cause. Advice is indented.
func (r *Report) MissingText() string {
	var b strings.Builder
	r.writeMissing(&b)
	return b.String()
}

// Order names what Slowest is sorted by.
func (r *Report) Order() string { return r.options.Sort.String() }
