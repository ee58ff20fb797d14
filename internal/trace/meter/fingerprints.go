package meter

import (
	"hash/maphash"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/model/spanio"
)

// A row is one cache line. Together they take 8 MiB, and recall all but about
// one in a thousand of the last 250,000 requests.
const (
	rows     = 1 << 17
	rowWidth = 16
)

var seed = maphash.MakeSeed()

// fingerprint stands for a request's span, or for its phases.
type fingerprint struct{ row, mark uint32 }

// fingerprintOf takes the start too, which tells a retry from a replay that reuses the ids.
func fingerprintOf(request spanio.Key, start pcommon.Timestamp, phases bool) fingerprint {
	// A request and its phases share a row, and so one cache miss.
	hash, salt := maphash.Comparable(seed, request), uint64(start)<<1
	if phases {
		salt++
	}
	return fingerprint{row: uint32(hash % rows), mark: max(uint32(((hash^salt)*0x9e3779b97f4a7c15)>>32), 1)}
}

// fingerprints recalls what has been counted, in fixed memory. It takes a new
// thing for a known one about four times in a billion.
type fingerprints [rows][rowWidth]uint32

// add reports whether a fingerprint is new, and makes it the youngest of its row.
func (f *fingerprints) add(p fingerprint) bool {
	row, carried := &f[p.row%rows], p.mark
	for i := range row {
		row[i], carried = carried, row[i]
		if carried == p.mark {
			return false
		}
	}
	return true
}
