package engine

import (
	"regexp"

	"github.com/phasetree/phasetree/internal/engine/reply"
	"github.com/phasetree/phasetree/internal/model/metric"
)

// Replies describes an engine's HTTP replies, as far as they differ from
// OpenAI's and Anthropic's.
type Replies struct {
	// Server is the Server header of all its replies; empty if that does not name it.
	Server string
	// HangsUp is set if it closes connections that it has promised to keep open.
	HangsUp bool
	// Probe is a request whose reply shows that a server is this engine; nil if Server does.
	Probe *Probe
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

// Probe is a GET that costs any server nothing. /health is none: some engines
// generate a token to answer it.
type Probe struct {
	Path string
	// Body matches the start of the reply.
	Body *regexp.Regexp
}
