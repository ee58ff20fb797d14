// Package recording reads the files in which people keep traces: OTLP, the
// downloads of tracing backends, and Dynamo's request records.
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
	"github.com/klauspost/compress/zstd"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/phasetree/phasetree/internal/view/terminal"
)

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

func (d Document) isEmpty() bool {
	return d.Kind == 0 || d.Kind != Metrics && d.Traces.SpanCount() == 0
}

// Fault is a document that could not be read.
type Fault struct {
	File string
	// At is its line, or its number if the file is Binary.
	At     int
	Binary bool
	Err    error
	// Expected is set for the end of a segment that Dynamo is still writing.
	Expected bool
}

func (f Fault) Error() string {
	if f.Binary {
		return fmt.Sprintf("%s: export %d: %v", terminal.Path(f.File), f.At, f.Err)
	}
	return fmt.Sprintf("%s:%d: %v", terminal.Path(f.File), f.At, f.Err)
}

// Reader passes on the documents of files, in order. A bad document costs only itself.
type Reader struct {
	// Backends names, by engine, the engine behind its records.
	Backends map[string]string
	// Take gets each document. An error ends the reading.
	Take  func(Document) error
	Fault func(Fault)
}

// Read reads one file, whose content tells its format.
func (r *Reader) Read(ctx context.Context, name string, file io.Reader) error {
	next, err := open(file)
	if err != nil {
		r.Fault(Fault{File: name, At: 1, Err: err})
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// Dynamo's stderr sink mixes records with log lines, so other text is a
	// fault only in a file that turns out to have no record.
	var hasRecords bool
	var stray *Fault
	for results := r.decodeAll(ctx, next); ; {
		var result chan []decoded
		select {
		case result = <-results:
		case <-ctx.Done(): // A read from a pipe may never return.
		}
		if result == nil {
			break
		}
		for _, d := range <-result {
			hasRecords = hasRecords || d.Kind == Records
			fault := Fault{File: name, At: d.at, Binary: d.framed, Err: d.err}
			switch _, unknown := errors.AsType[unknownFormat](d.err); {
			case unknown:
				if stray == nil {
					stray = new(fault)
				}
			case errors.Is(d.err, io.ErrUnexpectedEOF):
				fault.Err, fault.Expected = errors.New("the compressed data is cut off here; if it is still being written, read it again later"), hasRecords
				r.Fault(fault)
			case d.err != nil:
				r.Fault(fault)
			}
			if !d.isEmpty() {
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

// open undoes a file's compression, and returns the function that gives its pieces.
func open(file io.Reader) (next func() (piece, bool), err error) {
	head, file := peek(file)
	switch {
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		file, err = gzip.NewReader(file)
	case bytes.HasPrefix(head, []byte(zstdMagic)):
		// With one decoder it starts no goroutine, and so needs no closing.
		file, err = zstd.NewReader(file, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxDocument))
	}
	if err != nil {
		return nil, fmt.Errorf("the compressed data is damaged (%w); copy the file again", err)
	}
	if head, file = peek(file); isFramed(head) {
		return (&frames{source: file}).next, nil
	}
	head, file = peek(transform.NewReader(file, unicode.BOMOverride(transform.Nop)))
	return (&splitter{source: file, line: 1}).next, unknownFile(head)
}

// peek returns the start of a stream, and the whole of it.
func peek(stream io.Reader) ([]byte, io.Reader) {
	buffered := bufio.NewReaderSize(stream, 1<<16)
	head, _ := buffered.Peek(512) // A read error will come again.
	return head, buffered
}

// decodeAll spreads the decoding, which is most of the work, over the cores.
// Each channel that it yields gives the next run of documents.
func (r *Reader) decodeAll(ctx context.Context, next func() (piece, bool)) <-chan chan []decoded {
	const runBytes, runLength = 256 << 10, 1024
	results := make(chan chan []decoded, min(runtime.GOMAXPROCS(0), 8))
	go func() {
		defer close(results)
		for more := true; more; {
			var run []piece
			size := 0
			for more && size < runBytes && len(run) < runLength {
				var p piece
				if p, more = next(); more {
					run, size = append(run, p), size+len(p.data)
				}
			}
			result := make(chan []decoded, 1)
			select {
			case results <- result:
			case <-ctx.Done():
				return
			}
			work := func() { result <- r.decodeRun(run) }
			if size > 64*runBytes {
				work() // Several huge documents at once would multiply the memory.
			} else {
				go work()
			}
		}
	}()
	return results
}
