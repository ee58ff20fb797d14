package reply

import (
	"bytes"
	"cmp"
	"mime"
	"net/http"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/base/jsonpick"
)

// Vocabulary is every field that a reader looks for.
type Vocabulary = jsonpick.Paths[Reply]

// NewVocabulary adds engines' own fields to those of the common formats.
func NewVocabulary(own ...Fields) *Vocabulary {
	return jsonpick.Compile(append([]Fields{openAI, response(""), response("response."), responseEvents, anthropic, generate}, own...)...)
}

type framing uint8

const (
	unary framing = iota
	ndjson
	sse
)

const (
	dataField = "data:"
	// errorField is no part of SSE, but some servers send it and then end the stream as usual.
	errorField = "error:"
	// otherField is the value of Reader.matched on a line that holds no data.
	otherField = -1
)

// Reader reads one reply in fixed memory, whatever its size.
type Reader struct {
	reply      Reply
	scanner    *jsonpick.Scanner[Reply]
	framing    framing
	compressed bool
	// field is the one that the current line may hold, and matched how much of it has shown.
	field   string
	matched int
}

// NewReader makes a reader for the body that follows header.
func NewReader(vocabulary *Vocabulary, header http.Header) *Reader {
	r := &Reader{compressed: cmp.Or(header.Get("Content-Encoding"), "identity") != "identity"}
	r.scanner = jsonpick.NewScanner(vocabulary, &r.reply)
	// A type that does not parse is no stream.
	switch mediaType, _, _ := mime.ParseMediaType(header.Get("Content-Type")); mediaType {
	case "text/event-stream":
		r.framing = sse
	case "application/x-ndjson":
		r.framing = ndjson
	}
	return r
}

// Feed reads a piece of the body that arrived at the given time.
func (r *Reader) Feed(p []byte, at pcommon.Timestamp) {
	r.reply.now = at
	if r.reply.Began == 0 {
		r.reply.Began = at
	}
	switch {
	case r.compressed:
	case r.framing == unary:
		r.scanner.Scan(p)
	default:
		for len(p) > 0 {
			line, rest, ended := bytes.Cut(p, []byte{'\n'})
			r.line(line, ended)
			p = rest
		}
	}
}

// line reads a line of a stream, or a part of one.
func (r *Reader) line(p []byte, ended bool) {
	if r.matched == 0 {
		r.field = dataField
	}
	for r.framing == sse && len(p) > 0 && r.matched != otherField && r.matched < len(r.field) {
		switch c := p[0]; {
		case c == r.field[r.matched]:
			r.matched++
		case c == errorField[0] && r.matched == 0:
			r.field, r.matched = errorField, 1
		case c == '\r', c == 0xEF, c == 0xBB, c == 0xBF: // A blank line's CR, or a byte-order mark.
		default:
			r.matched = otherField
		}
		p = p[1:]
	}
	if r.framing == ndjson || r.matched == len(r.field) {
		r.reply.Failed = r.reply.Failed || r.field == errorField
		r.scanner.Scan(p)
	}
	if ended {
		if r.matched == 0 { // The event is over.
			r.scanner.Reset()
		}
		r.matched = 0
	}
}

// Body is all that was learned from a reply's body.
type Body struct {
	Reply
	Streamed bool
	// Understood is set if the body was in a format that we know.
	Understood bool
	// Whole is set if the body reached the end that its format prescribes.
	Whole bool
}

// Body returns what was read. Call it once, when no more will be fed.
func (r *Reader) Body() Body {
	b := Body{Reply: r.reply, Streamed: r.framing != unary}
	b.Generations = max(b.Generations, 1)
	// Some servers repeat the finish reason with the usage.
	b.FinishReasons = b.FinishReasons[:min(len(b.FinishReasons), b.Generations)]
	if b.Streamed {
		b.Whole = b.done || len(b.FinishReasons) == b.Generations
	} else {
		b.Whole = r.scanner.Documents > 0
	}
	b.Understood = b.Whole || b.Failed || b.FirstOutput != 0 || b.ID != "" || b.Model != ""
	b.anthropic.apply(&b.Reply)
	return b
}
