package series

import (
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"
)

// Dimensions are the values of the attributes that a user chose to keep series
// apart by, joined so that a Source stays comparable and small.
type Dimensions string

// separator never occurs in valid UTF-8.
const separator = "\xff"

// DimensionsOf takes each key from a span's attributes, or else from its resource's.
func DimensionsOf(keys []string, span, resource pcommon.Map) Dimensions {
	if len(keys) == 0 {
		return ""
	}
	var joined strings.Builder
	for _, key := range keys {
		value, ok := span.Get(key)
		if !ok {
			value, ok = resource.Get(key)
		}
		if ok {
			// Anything longer goes to the overflow series, so the rest need not be kept.
			text := value.AsString()
			joined.WriteString(strings.ToValidUTF8(text[:min(len(text), maxLabel+1)], "\uFFFD"))
		}
		joined.WriteString(separator)
	}
	return Dimensions(joined.String())
}

func (d Dimensions) values() []string {
	return strings.Split(strings.TrimSuffix(string(d), separator), separator)
}

func (d Dimensions) longest() (n int) {
	for _, value := range d.values() {
		n = max(n, len(value))
	}
	return n
}
