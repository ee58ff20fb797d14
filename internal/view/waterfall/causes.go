package waterfall

import (
	"fmt"
	"strings"

	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/model/spanio"
	"github.com/phasetree/phasetree/internal/view/terminal"
)

var causeTexts = [phase.NumCauses]string{
	phase.SlotsFull:     "all slots were taken",
	phase.KVCacheFull:   "the KV cache was full",
	phase.OtherPrefills: "stalled by other requests' prefills",
	phase.Preempted:     "preempted, to free KV cache",
	phase.LargeBatch:    "steps were long, since the batch was large",
	phase.SlowServer:    "the server was slower than usual for its load",
}

// CauseText says what a kind of cause means.
func CauseText(kind phase.CauseKind) string { return causeTexts[kind] }

// Cause puts a cause in words. It names the culprit by its request id, or by its trace if that is empty.
func Cause(c *phase.Cause, culpritID string) string {
	text := CauseText(c.Kind)
	switch {
	case c.Kind != phase.SlotsFull:
	case c.Slots == 1:
		text = "the only slot was taken"
	case c.Slots > 1:
		text = fmt.Sprintf("all %d slots were taken", c.Slots)
	}
	if !c.Culprit.Known() {
		return text
	}
	if culpritID == "" {
		culpritID = "trace " + c.Culprit.TraceID.String()
	}
	text += fmt.Sprintf("; %s by %s", Duration(c.Culprit.Cost), terminal.Text(culpritID))
	if c.Culprit.InputTokens > 0 {
		text += fmt.Sprintf(" (%s tokens in)", Number(c.Culprit.InputTokens))
	}
	return text
}

func (s Style) cause(c *phase.Cause) string {
	var culpritID string
	if s.IDOf != nil && c.Culprit.Known() {
		culpritID = s.IDOf(spanio.Key{Trace: c.Culprit.TraceID, Span: c.Culprit.SpanID})
	}
	return s.paint(bold, estimate(c.Timing)+Duration(c.Lost)) + "  " + Cause(c, culpritID)
}

// DrawLate returns the lines for causes that came after their request was drawn.
func (s Style) DrawLate(r *spanio.Request, causes []phase.Cause) string {
	var b strings.Builder
	heading := []string{"why", Join(nameOf(r)), "took", Duration(r.Duration()), labelled("on", Join(r.Server.String()))}
	fmt.Fprintf(&b, "%s\n", s.paint(bold, strings.TrimSpace(strings.Join(heading, " "))))
	for i := range causes {
		branch, label := "├", causes[i].Phase()
		if i == len(causes)-1 {
			branch = "└"
		}
		if label == "" {
			label = unexplained
		}
		fmt.Fprintf(&b, "%s %-*s %s\n", branch, len(unexplained), label, s.cause(&causes[i]))
	}
	return b.String() + "\n"
}

func nameOf(r *spanio.Request) string {
	if r.ID != "" {
		return r.ID
	}
	return "trace " + r.Key.Trace.String()
}
