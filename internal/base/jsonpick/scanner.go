// Package jsonpick picks a few fields out of JSON that passes by in pieces.
//
// JSON libraries pull from a reader and hold at least one whole string, which
// may be an image. A proxy is pushed its input and must use fixed memory.
// Nothing is validated: malformed input gives fewer or odd values, never a panic.
package jsonpick

import "bytes"

const (
	// MaxText is how much of a string or number a visitor sees.
	MaxText = 256
	// maxDepth is the deepest nesting, arrays included, that is looked into.
	maxDepth = 8
)

type state uint8

const (
	between state = iota
	inKey
	inString
	inLiteral
)

type frame[T any] struct {
	paths *Paths[T]
	array bool
}

// Scanner reads a series of JSON documents.
type Scanner[T any] struct {
	// Documents counts the top-level objects and arrays that have closed.
	Documents int

	root *Paths[T]
	into *T

	state   state
	next    *Paths[T] // what is wanted of the coming value; nil for nothing
	wantKey bool
	escaped bool // the last piece ended on an unpaired backslash
	skipped int  // depth inside a container of which nothing is wanted
	depth   int
	stack   [maxDepth]frame[T]
	held    int // bytes of text kept from earlier pieces
	text    [MaxText]byte
}

// NewScanner makes a scanner whose visitors fill in into.
func NewScanner[T any](paths *Paths[T], into *T) *Scanner[T] {
	return &Scanner[T]{root: paths, next: paths, into: into}
}

// Reset gives up the document in progress, so that a broken one does not spoil the next.
func (s *Scanner[T]) Reset() {
	s.state, s.next, s.wantKey, s.escaped = between, s.root, false, false
	s.skipped, s.depth, s.held = 0, 0, 0
}

// Scan reads the next piece.
func (s *Scanner[T]) Scan(p []byte) {
	for len(p) > 0 {
		switch {
		case s.state == inLiteral:
			p = s.literal(p)
		case s.state != between:
			p = s.quoted(p)
		case s.skipped > 0:
			p = s.skip(p)
		default:
			p = s.structure(p)
		}
	}
}

// structure reads up to the next string, literal or unwanted container.
func (s *Scanner[T]) structure(p []byte) []byte {
	for i, c := range p {
		switch c {
		case ' ', '\t', '\r', '\n', ':':
		case ',':
			s.wantKey = s.depth > 0 && !s.stack[s.depth-1].array
		case '"':
			s.state = inString
			if s.wantKey {
				s.state, s.wantKey = inKey, false
			}
			return p[i+1:]
		case '{', '[':
			s.open(c == '[')
			if s.skipped > 0 {
				return p[i+1:]
			}
		case '}', ']':
			s.close()
		default:
			s.state = inLiteral
			return p[i:]
		}
	}
	return nil
}

func (s *Scanner[T]) open(array bool) {
	if !array {
		s.visit(Object, nil)
	}
	if s.next == nil || s.depth == maxDepth {
		s.skipped = 1
		return
	}
	s.stack[s.depth] = frame[T]{s.next, array}
	s.depth++
	s.wantKey = !array
}

func (s *Scanner[T]) close() {
	if s.depth == 0 {
		return
	}
	s.depth--
	s.next, s.wantKey = s.stack[s.depth].paths, false
	if s.depth == 0 {
		s.Documents++
		s.next = s.root
	}
}

var (
	nests       = [256]bool{'"': true, '{': true, '}': true, '[': true, ']': true}
	endsLiteral = [256]bool{'"': true, '{': true, '}': true, '[': true, ']': true, ',': true, ':': true, ' ': true, '\t': true, '\r': true, '\n': true}
)

// skip reads up to a string, or to the end of the unwanted container.
func (s *Scanner[T]) skip(p []byte) []byte {
	for i, c := range p {
		if !nests[c] {
			continue
		}
		switch c {
		case '"':
			s.state = inString
			return p[i+1:]
		case '{', '[':
			s.skipped++
		default:
			s.skipped--
			if s.skipped == 0 {
				return p[i+1:]
			}
		}
	}
	return nil
}

func (s *Scanner[T]) literal(p []byte) []byte {
	for i, c := range p {
		if endsLiteral[c] {
			s.state = between
			s.visit(Literal, s.whole(p[:i]))
			return p[i:]
		}
	}
	s.hold(p)
	return nil
}

func (s *Scanner[T]) quoted(p []byte) []byte {
	end := s.closingQuote(p)
	if end < 0 {
		s.hold(p)
		return nil
	}
	text := s.whole(p[:end])
	if s.state == inKey {
		s.next = s.stack[s.depth-1].paths.child(text)
	} else if s.skipped == 0 {
		s.visit(String, text)
	}
	s.state = between
	return p[end+1:]
}

// closingQuote is the index of the first quote that is not escaped, or -1.
func (s *Scanner[T]) closingQuote(p []byte) int {
	from := 0
	if s.escaped {
		from, s.escaped = 1, false
	}
	for {
		end := len(p)
		if i := bytes.IndexByte(p[from:], '"'); i >= 0 {
			end = from + i
		}
		odd := false
		for i := end - 1; i >= from && p[i] == '\\'; i-- {
			odd = !odd
		}
		if end == len(p) {
			s.escaped = odd
			return -1
		}
		if !odd {
			return end
		}
		from = end + 1
	}
}

func (s *Scanner[T]) hold(p []byte) { s.held += copy(s.text[s.held:], p) }

// whole is the text that ends with last. It is copied only if it came in pieces.
func (s *Scanner[T]) whole(last []byte) []byte {
	if s.held == 0 {
		return last[:min(len(last), MaxText)]
	}
	s.hold(last)
	text := s.text[:s.held]
	s.held = 0
	return text
}

func (s *Scanner[T]) visit(kind Kind, raw []byte) {
	if s.next != nil {
		for _, visit := range s.next.visitors {
			visit(s.into, Value{kind, raw})
		}
	}
}
