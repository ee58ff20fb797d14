package reply

import (
	"github.com/phasetree/phasetree/internal/base/jsonpick"
	"github.com/phasetree/phasetree/internal/model/phase"
)

// Values holds the last value of some fields, by path, for an engine's package to
// interpret. A value that is no number from 0 up is kept as -1, so no text is.
// A field that is null, false or "" counts as left out.
type Values map[string]float64

// Keep makes the fields that store the given paths in the Values of a T.
func Keep[T any](values func(*T) *Values, paths ...string) jsonpick.Fields[T] {
	fields := jsonpick.Fields[T]{}
	for _, path := range paths {
		fields[path] = func(into *T, v jsonpick.Value) { values(into).set(path, v) }
	}
	return fields
}

func (vs *Values) set(path string, v jsonpick.Value) {
	if v.Kind == jsonpick.Literal && (v.Is("null") || v.Is("false")) || v.Kind == jsonpick.String && !v.HasText() {
		return
	}
	if *vs == nil {
		*vs = Values{}
	}
	n, ok := v.Number()
	if !ok {
		n = -1
	}
	(*vs)[path] = n
}

// Has reports whether any of the fields was there.
func (vs Values) Has(paths ...string) bool {
	for _, path := range paths {
		if _, ok := vs[path]; ok {
			return true
		}
	}
	return false
}

// Count reads a field as a count.
func (vs Values) Count(path string) phase.Count {
	if n, ok := vs[path]; ok {
		return phase.CountOf(int64(n))
	}
	return phase.Count{}
}
