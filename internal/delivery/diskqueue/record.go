package diskqueue

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
)

const (
	magic      = "\xffPT1"
	headerSize = 32
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	le         = binary.LittleEndian
)

// header precedes each record.
type header struct {
	first                 uint64 // the number of the record's first span
	spans, metadata, data uint32
	sum                   uint32 // of metadata and data
}

func (h header) end() uint64 { return h.first + uint64(h.spans) }
func (h header) size() int   { return headerSize + int(h.metadata) + int(h.data) }

func headerOf(r Record) header {
	sum := crc32.Update(crc32.Checksum([]byte(r.Metadata), castagnoli), castagnoli, r.Data)
	return header{spans: uint32(r.Spans), metadata: uint32(len(r.Metadata)), data: uint32(len(r.Data)), sum: sum}
}

// append encodes the header for an offset in its file. Its checksum starts from
// that offset, so that a record quoted inside a span is not taken for one.
func (h header) append(b []byte, offset int64) []byte {
	start := len(b)
	b = le.AppendUint64(append(b, magic...), h.first)
	for _, n := range [...]uint32{h.spans, h.metadata, h.data, h.sum} {
		b = le.AppendUint32(b, n)
	}
	return le.AppendUint32(b, crc32.Update(uint32(offset), castagnoli, b[start:]))
}

// parseHeader reads the header at the start of b, which lies at offset in its file.
func parseHeader(b []byte, offset int64) (header, bool) {
	if len(b) < headerSize || string(b[:4]) != magic || le.Uint32(b[28:]) != crc32.Update(uint32(offset), castagnoli, b[:28]) {
		return header{}, false
	}
	return header{le.Uint64(b[4:]), le.Uint32(b[12:]), le.Uint32(b[16:]), le.Uint32(b[20:]), le.Uint32(b[24:])}, true
}

// parseRecord reads the record at the start of b, if it is whole and sound. Its data is a part of b.
func parseRecord(b []byte, offset int64) (header, Record, bool) {
	h, ok := parseHeader(b, offset)
	if !ok || h.size() > len(b) || crc32.Checksum(b[headerSize:h.size()], castagnoli) != h.sum {
		return header{}, Record{}, false
	}
	body := b[headerSize:h.size():h.size()]
	return h, Record{Metadata: Metadata(body[:h.metadata]), Data: body[h.metadata:], Spans: int(h.spans)}, true
}

// damagedLength is the distance from the start of b to the next sound header, or to its end.
func damagedLength(b []byte, offset int64) int {
	if h, ok := parseHeader(b, offset); ok {
		return min(h.size(), len(b))
	}
	for at := 1; at < len(b); at++ {
		skip := bytes.Index(b[at:], []byte(magic))
		if skip < 0 {
			break
		}
		at += skip
		if _, ok := parseHeader(b[at:], offset+int64(at)); ok {
			return at
		}
	}
	return len(b)
}

// endOf is the number after the last span that a header in a segment tells of.
func endOf(segment []byte) (end uint64) {
	for at := 0; at < len(segment); at += damagedLength(segment[at:], int64(at)) {
		if h, ok := parseHeader(segment[at:], int64(at)); ok {
			end = max(end, h.end())
		}
	}
	return end
}
