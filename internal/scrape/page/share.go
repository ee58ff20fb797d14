package page

import (
	"hash/maphash"
	"runtime"
	"slices"
	"sync"
	"weak"
)

// shared finds the layouts in use by a hash of their text. It keeps none alive.
var shared = struct {
	sync.Mutex
	layouts map[uint64]weak.Pointer[Layout]
}{layouts: map[uint64]weak.Pointer[Layout]{}}

// share returns an equal layout that is already in use, or else l. Replicas of
// a server then cost little more than their values.
func share(l *Layout) *Layout {
	var hash maphash.Hash
	hash.SetSeed(seed)
	for _, b := range l.blocks {
		maphash.WriteComparable(&hash, b.text)
	}
	key, sameText := hash.Sum64(), func(a, b block) bool { return a.text == b.text }
	shared.Lock()
	defer shared.Unlock()
	if twin := shared.layouts[key].Value(); twin != nil && slices.EqualFunc(twin.blocks, l.blocks, sameText) && twin.openMetrics == l.openMetrics {
		return twin
	}
	shared.layouts[key] = weak.Make(l)
	runtime.AddCleanup(l, forget, key)
	return l
}

func forget(key uint64) {
	shared.Lock()
	defer shared.Unlock()
	if shared.layouts[key].Value() == nil {
		delete(shared.layouts, key)
	}
}
