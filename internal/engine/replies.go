package engine

import (
	"github.com/phasetree/phasetree/internal/engine/reply"
	"github.com/phasetree/phasetree/internal/model/metric"
)

// Replies describes an engine's HTTP replies, as far as they differ from
// OpenAI's and Anthropic's.
type Replies struct {
	// HangsUp is set if it closes connections that it has promised to keep open.
	HangsUp bool
	// Endpoints maps its own generation and embedding paths to their operations.
	Endpoints map[string]string
	// Fields are looked for in the replies of every engine, since servers imitate
	// each other and the first reply may come before the engine is known.
	Fields reply.Fields
	// Selector is the request field, if any, with which a client picks the reply's fields.
	Selector string
	// Correct removes what this engine says but does not mean; nil if there is nothing.
	Correct func(*reply.Reply)
	// Lacks lists the metrics that the proxy makes, because no scrape gives them.
	Lacks []*metric.Def
}
