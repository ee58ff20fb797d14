package workload

import (
	"bytes"
	"encoding/binary"

	"go.opentelemetry.io/collector/pdata/ptrace"
	"google.golang.org/protobuf/encoding/protowire"
)

// Encoded is an export in protobuf whose trace ids can be changed at no cost,
// so that a sender can make endless new requests from it.
type Encoded struct {
	body  []byte
	marks []int
}

// Encode encodes exports that Batches made.
func Encode(batches ...ptrace.Traces) []Encoded {
	encoded := make([]Encoded, len(batches))
	for i, td := range batches {
		e := &encoded[i]
		e.body, _ = new(ptrace.ProtoMarshaler).MarshalTraces(td) // It never fails.
		for at := 0; ; at += len(mark) {
			n := bytes.Index(e.body[at:], mark[:])
			if n < 0 {
				break
			}
			at += n
			e.marks = append(e.marks, at)
		}
	}
	return encoded
}

// Size is the export's length in bytes.
func (e Encoded) Size() int { return len(e.body) }

// Round is the export with trace ids that begin with round.
func (e Encoded) Round(round uint64) []byte {
	body := bytes.Clone(e.body)
	for _, at := range e.marks {
		binary.BigEndian.PutUint64(body[at:], round)
	}
	return body
}

// EmptySpans is an export of spans that take two bytes each.
func EmptySpans(n int) []byte {
	scope := protowire.AppendBytes([]byte{0x12}, bytes.Repeat([]byte{0x12, 0}, n))
	return protowire.AppendBytes([]byte{0x0a}, scope)
}
