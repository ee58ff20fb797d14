package recording

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/zstd"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/phasetree/phasetree/internal/model/spanio"
)

// With format: proto, or with compression, the file exporter writes each export
// after its length in four bytes.

const zstdMagic = "\x28\xb5\x2f\xfd"

// isFramed reports whether a file starts with a length and then an export. No
// text starts with a byte below the tab, other than a run of NULs.
func isFramed(head []byte) bool {
	return len(head) > 4 && head[0] < '\t' && binary.BigEndian.Uint32(head) > 0 &&
		(head[4] == 0x0a || bytes.HasPrefix(head[4:], []byte(zstdMagic)))
}

type frames struct {
	source  io.Reader
	number  int
	stopped bool
}

// next returns false at the end of the file. A bad length ends it too, since
// nothing then tells where the next export starts.
func (f *frames) next() (piece, bool) {
	var size uint32
	var err error
	for size == 0 && err == nil && !f.stopped {
		err = binary.Read(f.source, binary.BigEndian, &size)
	}
	if f.stopped || errors.Is(err, io.EOF) {
		return piece{}, false
	}
	f.number++
	p := piece{at: f.number, framed: true}
	switch {
	case err != nil:
	case size > maxDocument:
		err = errTooLong
	default:
		// The length may be damaged, so it must not decide how much is allocated.
		p.data, err = io.ReadAll(io.LimitReader(f.source, int64(size)))
		if err == nil && len(p.data) < int(size) {
			err = errIncomplete
		}
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = errIncomplete
	}
	f.stopped = err != nil
	if err != nil {
		return piece{at: p.at, framed: true, err: err}, true
	}
	return inflate(p), true
}

var inflater = sync.OnceValue(func() *zstd.Decoder {
	decoder, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxDocument)) // It fails only for a bad option.
	return decoder
})

// inflate undoes the compression of a single export, which may be JSON.
func inflate(p piece) piece {
	if !bytes.HasPrefix(p.data, []byte(zstdMagic)) {
		return p
	}
	data, err := inflater().DecodeAll(p.data, nil)
	switch {
	case errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return piece{at: p.at, framed: true, err: fmt.Errorf("the export inflates to over %d MiB; write smaller ones", maxDocument>>20)}
	case err != nil:
		return piece{at: p.at, framed: true, err: fmt.Errorf("the zstd data is damaged (%s); copy the file again", err.Error())}
	case bytes.HasPrefix(data, []byte("{")):
		inner := (&splitter{rest: data, err: io.EOF}).object()
		inner.at, inner.framed = p.at, true
		return inner
	default:
		p.data = data
		return p
	}
}

// decodeProto tries each signal, since the file does not say which an export
// holds. Their fields' types clash, except that a gauge can pass for a span with no id.
func (r *Reader) decodeProto(data []byte) (Document, error) {
	if hollow(countMessages(data, 3), len(data)) {
		return Document{}, errHollow
	}
	traces, tracesErr := new(ptrace.ProtoUnmarshaler).UnmarshalTraces(data)
	if tracesErr == nil {
		for span := range spanio.All(traces) {
			if !span.SpanID().IsEmpty() {
				return Document{Kind: Traces, Traces: traces}, nil
			}
		}
	}
	if metrics, err := new(pmetric.ProtoUnmarshaler).UnmarshalMetrics(data); err == nil && metrics.DataPointCount() > 0 {
		return Document{Kind: Metrics, Metrics: metrics}, nil
	}
	if logs, err := new(plog.ProtoUnmarshaler).UnmarshalLogs(data); err == nil {
		return r.fromLogs(logs)
	}
	return asTraces("OTLP protobuf", traces, tracesErr)
}

// countMessages counts down to a depth: 3 reaches the spans of an export.
func countMessages(data []byte, depth int) (count int) {
	for depth > 0 {
		number, kind, tag := protowire.ConsumeTag(data)
		if tag < 0 {
			break
		}
		n := protowire.ConsumeFieldValue(number, kind, data[tag:])
		if n < 0 {
			break
		}
		if kind == protowire.BytesType {
			content, _ := protowire.ConsumeBytes(data[tag:])
			count += 1 + countMessages(content, depth-1)
		}
		data = data[tag+n:]
	}
	return count
}
