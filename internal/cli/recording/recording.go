// Package recording reads files of OTLP/JSON exports and of Dynamo's request records.
package recording

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"

	"github.com/klauspost/compress/gzip"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/phasetree/phasetree/internal/engine/dynamo"
	"github.com/phasetree/phasetree/internal/view/terminal"
)

// Fault is a document that could not be read.
type Fault struct {
	File string
	Line int
	Err  error
	// Expected is set for the end of a segment that Dynamo is still writing.
	Expected bool
}

func (f Fault) Error() string { return fmt.Sprintf("%s:%d: %v", terminal.Path(f.File), f.Line, f.Err) }

// Kind says what a document holds.
type Kind uint8

// The kinds.
const (
	Traces  Kind = iota + 1
	Records      // Dynamo's request records, as the spans that its connector makes
	Metrics
)

// Document is one export, download or record.
type Document struct {
	Kind Kind
	// Traces is set for Traces and Records, and Metrics for Metrics.
	Traces  ptrace.Traces
	Metrics pmetric.Metrics
}

// Reader passes on the documents of files, in order. A bad document costs only itself.
type Reader struct {
	Backend dynamo.Backend
	// Take gets each document. An error ends the reading.
	Take  func(Document) error
	Fault func(Fault)
}

// Read reads one file, plain or gzip.
func (r *Reader) Read(ctx context.Context, name string, file io.Reader) error {
	buffered := bufio.NewReaderSize(file, 1<<16)
	file = buffered
	if magic, _ := buffered.Peek(2); bytes.Equal(magic, []byte{0x1f, 0x8b}) { // A read error will come again below.
		unzipped, err := gzip.NewReader(buffered)
		if err != nil {
			r.Fault(Fault{File: name, Line: 1, Err: fmt.Errorf("the gzip header is damaged (%w); copy the file again", err)})
			return nil
		}
		file = unzipped
	}
	file = transform.NewReader(file, unicode.BOMOverride(transform.Nop))

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// Dynamo's stderr sink mixes records with log lines, so other text is a
	// fault only in a file that turns out to have no record.
	var hasRecords bool
	var stray *Fault
	for results := r.decodeAll(ctx, newSplitter(file)); ; {
		var result chan []decoded
		select {
		case result = <-results:
		case <-ctx.Done(): // A read from a pipe may never return.
		}
		if result == nil {
			break
		}
		for _, d := range <-result {
			hasRecords = hasRecords || d.isRecord
			fault := Fault{File: name, Line: d.line, Err: d.err}
			switch {
			case errors.Is(d.err, errNotJSON):
				if stray == nil {
					stray = new(fault)
				}
			case errors.Is(d.err, io.ErrUnexpectedEOF):
				fault.Err, fault.Expected = errors.New("the gzip data is cut off here; if it is still being written, read it again later"), hasRecords
				r.Fault(fault)
			case d.err != nil:
				r.Fault(fault)
			}
			if d.Kind != 0 {
				if err := r.Take(d.Document); err != nil {
					return err
				}
			}
		}
	}
	if stray != nil && !hasRecords && ctx.Err() == nil {
		r.Fault(*stray)
	}
	return ctx.Err()
}

// decodeAll spreads the decoding, which is most of the work, over the cores.
// Each channel that it yields gives the next run of documents.
func (r *Reader) decodeAll(ctx context.Context, documents *splitter) <-chan chan []decoded {
	const runBytes, runLength = 256 << 10, 1024
	results := make(chan chan []decoded, min(runtime.GOMAXPROCS(0), 8))
	go func() {
		defer close(results)
		for more := true; more; {
			var run []document
			size := 0
			for more && size < runBytes && len(run) < runLength {
				var doc document
				if doc, more = documents.next(); more {
					run, size = append(run, doc), size+len(doc.text)
				}
			}
			result := make(chan []decoded, 1)
			select {
			case results <- result:
			case <-ctx.Done():
				return
			}
			work := func() {
				out := make([]decoded, len(run))
				for i, doc := range run {
					out[i] = decode(doc, r.Backend)
				}
				result <- out
			}
			if size > 64*runBytes {
				work() // Several huge documents at once would multiply the memory.
			} else {
				go work()
			}
		}
	}()
	return results
}
