package phasemeter

import (
	"hash/maphash"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/engine"
)

// A row is one cache line. Together they take 8 MiB, and recall all but about
// one in a thousand of the last 250,000 requests.
const (
	rows     = 1 << 17
	rowWidth = 16
)

// fingerprints recalls what has been counted, in fixed memory. It takes a new
// thing for a known one about four times in a billion.
type fingerprints struct {
	seed maphash.Seed
	rows *[rows][rowWidth]uint32
}

func newFingerprints() *fingerprints {
	return &fingerprints{seed: maphash.MakeSeed(), rows: new([rows][rowWidth]uint32)}
}

// add reports whether a request's span, or its phases, are new. The start tells
// a retry from a replay that reuses the ids.
func (f *fingerprints) add(request engine.Key, start pcommon.Timestamp, phases bool) bool {
	// A request and its phases share a row, and so one cache miss.
	hash := maphash.Comparable(f.seed, request)
	row := &f.rows[hash%rows]
	salt := uint64(start) << 1
	if phases {
		salt++
	}
	mark := max(uint32(((hash^salt)*0x9e3779b97f4a7c15)>>32), 1)

	at := rowWidth - 1
	for i, known := range row {
		if known == mark {
			at = i
			break
		}
	}
	isNew := row[at] != mark
	copy(row[1:at+1], row[:at])
	row[0] = mark
	return isNew
}
