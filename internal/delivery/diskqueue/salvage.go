package diskqueue

import (
	"io"
	"os"
)

// extent is where a value lies in a file.
type extent struct{ offset, size int64 }

// salvage finds values in a bbolt file by its leaf pages alone, since damage
// near the root hides all that is below. bbolt leaves old copies of a page
// behind, so a key may have several values, or have been deleted.
func salvage(file io.ReaderAt, size int64) map[string][]extent {
	const (
		pageHeader, element = 16, 16
		leafFlag            = 2
		longestKey          = 20
	)
	pageSize, found := int64(os.Getpagesize()), map[string][]extent{}
	page, key := make([]byte, pageSize), make([]byte, longestKey)
	for id := int64(2); id*pageSize < size; id++ {
		n, _ := file.ReadAt(page, id*pageSize) // What cannot be read is not salvaged.
		if n < pageHeader || le.Uint64(page) != uint64(id) || le.Uint16(page[8:]) != leafFlag {
			continue
		}
		for i, at := 0, pageHeader; i < int(le.Uint16(page[10:])) && at+element <= n; i, at = i+1, at+element {
			e := page[at:]
			keyAt, keySize, valueSize := id*pageSize+int64(at)+int64(le.Uint32(e[4:])), int64(le.Uint32(e[8:])), int64(le.Uint32(e[12:]))
			if keySize > longestKey || keyAt+keySize+valueSize > size {
				continue
			}
			if _, err := file.ReadAt(key[:keySize], keyAt); err == nil {
				name := string(key[:keySize])
				found[name] = append(found[name], extent{keyAt + keySize, valueSize})
			}
		}
	}
	return found
}
