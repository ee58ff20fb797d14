package recording

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
)

// Limits on one document. The file exporter's are a few megabytes, nested a dozen deep.
const (
	maxDocument = 256 << 20
	maxDepth    = 200
)

var (
	errNotJSON    = errors.New("this is not OTLP/JSON or a Dynamo request record; write it with the Collector's file exporter, with format: json")
	errIncomplete = errors.New("the JSON document that starts here is cut off; remove it, or wait until it has been written")
	errTooDeep    = fmt.Errorf("the JSON is nested over %d deep, which no export is; remove this document", maxDepth)
	errTooLong    = fmt.Errorf("the document is over %d MiB; write one export per line, as the file exporter does", maxDocument>>20)
)

// document is a JSON object, or a fault, and the line that it starts on.
type document struct {
	line int
	text []byte
	err  error
}

// splitter cuts a stream into JSON objects, whether one per line or spread over
// many. Unlike a JSON decoder it knows its line, and can go on after a bad one.
type splitter struct {
	lines   *bufio.Scanner
	number  int
	rest    []byte // of the current line
	stopped bool
}

func newSplitter(r io.Reader) *splitter {
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, 1<<20), maxDocument)
	return &splitter{lines: lines}
}

func (s *splitter) fill() bool {
	for len(s.rest) == 0 && s.lines.Scan() {
		s.number++
		// Files that were joined keep their byte-order marks.
		s.rest = bytes.TrimSpace(bytes.TrimPrefix(s.lines.Bytes(), []byte("\ufeff")))
	}
	return len(s.rest) > 0
}

// next returns false at the end of the stream.
func (s *splitter) next() (document, bool) {
	// The objects may be the items of a list, as jq --slurp writes them.
	for !s.stopped && s.fill() {
		if s.rest = bytes.TrimLeft(s.rest, "[], \t"); len(s.rest) > 0 {
			break
		}
	}
	if s.stopped || len(s.rest) == 0 {
		return s.end(document{line: s.number + 1})
	}
	doc := document{line: s.number}
	if s.rest[0] != '{' {
		s.rest, doc.err = nil, errNotJSON
		return doc, true
	}
	for depth := 0; ; {
		var n int
		n, depth, doc.err = scan(s.rest, depth)
		if len(doc.text)+n > maxDocument {
			doc.err = errTooLong
			return s.end(doc)
		}
		doc.text, s.rest = append(append(doc.text, s.rest[:n]...), '\n'), bytes.TrimSpace(s.rest[n:])
		if doc.err == nil && depth == 0 {
			return doc, true
		}
		if more := s.fill(); !more && s.lines.Err() != nil {
			return s.end(document{line: doc.line})
		} else if doc.err != nil {
			return doc, true
		} else if !more || startsDocument(s.rest) {
			doc.err = errIncomplete
			return doc, true
		}
	}
}

// end gives the fault that ended the stream, once.
func (s *splitter) end(doc document) (document, bool) {
	if doc.err == nil && !s.stopped {
		doc.err = s.lines.Err()
	}
	if errors.Is(doc.err, bufio.ErrTooLong) {
		doc.err = errTooLong
	}
	s.stopped = true
	return doc, doc.err != nil
}

func startsDocument(line []byte) bool {
	for _, start := range [...]string{`{"resourceSpans"`, `{"resourceLogs"`, `{"resourceMetrics"`, `{"timestamp"`, `{"schema"`} {
		if bytes.HasPrefix(line, []byte(start)) {
			return true
		}
	}
	return false
}

// scan follows the brackets of a line until they close or it ends, and returns
// the bytes used and the depth reached.
func scan(line []byte, depth int) (int, int, error) {
	for i := 0; i < len(line); i++ {
		switch line[i] {
		case '"':
			for i++; i < len(line) && line[i] != '"'; i++ {
				if line[i] == '\\' {
					i++
				}
			}
			if i >= len(line) {
				return len(line), depth, errIncomplete
			}
		case '{', '[':
			if depth++; depth > maxDepth {
				return len(line), depth, errTooDeep
			}
		case '}', ']':
			if depth--; depth == 0 {
				return i + 1, 0, nil
			}
		}
	}
	return len(line), depth, nil
}
