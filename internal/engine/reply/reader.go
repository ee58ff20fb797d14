package reply

import (
	"bytes"
	"cmp"
	"mime"
	"net/http"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/base/jsonpick"
	"github.com/phasetree/phasetree/internal/model/phase"
)

// Vocabulary is every field that a reader looks for.
type Vocabulary = jsonpick.Paths[Reply]

// NewVocabulary adds engines' own fields to those of the common formats.
func NewVocabulary(own ...Fields) *Vocabulary {
	return jsonpick.Compile(append([]Fields{openAI, response(""), response("response."), responseEvents, anthropic}, own...)...)
}

type framing uint8

const (
	unary framing = iota
	ndjson
	sse
)

const (
	dataField = "data:"
	// otherField is the value of Reader.matched on a line that holds no data.
	otherField = -1
)

// Reader reads one reply in fixed memory, whatever its size.
type Reader struct {
	reply      Reply
	scanner    *jsonpick.Scanner[Reply]
	framing    framing
	compressed bool
	// matched is how much of dataField the current line has shown.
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
	for r.framing == sse && len(p) > 0 && r.matched != otherField && r.matched < len(dataField) {
		switch p[0] {
		case dataField[r.matched]:
			r.matched++
		case '\r', 0xEF, 0xBB, 0xBF: // A blank line's CR, or a byte-order mark.
		default:
			r.matched = otherField
		}
		p = p[1:]
	}
	if r.framing == ndjson || r.matched == len(dataField) {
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
		b.Understood = b.Whole || b.Failed || b.FirstOutput != 0 || b.ID != "" || b.Model != ""
	} else {
		b.Whole = r.scanner.Documents > 0
		b.Understood = b.Whole
	}
	b.settleCounts()
	return b
}

func (r *Reply) settleCounts() {
	r.anthropic.apply(r)
	s := &r.Stated
	if r.Generations > 1 && s.Generated.Known {
		// A server that states timings counts only one of several generations.
		r.Input, r.Output, r.Cached = phase.Count{}, phase.Count{}, phase.Count{}
		return
	}
	if !r.Input.Known && s.Computed.Known {
		r.Input = phase.CountOf(s.Computed.Value + s.Reused.Value)
	}
	r.Output, r.Cached = cmp.Or(r.Output, s.Generated), cmp.Or(r.Cached, s.Reused)
}
