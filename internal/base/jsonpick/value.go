package jsonpick

import (
	"encoding/json"
	"strconv"
	"strings"
)

// Kind is the type of a value.
type Kind uint8

// The kinds. An array is no value of its own: each element is one.
const (
	Literal Kind = iota // a number, true, false or null
	String
	Object // reported as it opens, without content
)

// Value is a picked value. It lives only until the visitor returns.
type Value struct {
	Kind Kind
	// Raw is the text as written, without quotes, cut to MaxText bytes.
	Raw []byte
}

// Is reports whether the value is written exactly as text.
func (v Value) Is(text string) bool { return string(v.Raw) == text }

// HasText reports whether the value is a string that is not empty.
func (v Value) HasText() bool { return v.Kind == String && len(v.Raw) > 0 }

// Text is a string's content as valid UTF-8; empty for other kinds.
func (v Value) Text() string {
	if v.Kind != String {
		return ""
	}
	var text string
	if json.Unmarshal([]byte(`"`+string(v.Raw)+`"`), &text) != nil {
		// It may have been cut inside an escape.
		return strings.ToValidUTF8(string(v.Raw), "\uFFFD")
	}
	return text
}

// Number is the value as a number, if it is one from 0 to 2^53.
func (v Value) Number() (float64, bool) {
	if v.Kind != Literal || len(v.Raw) == 0 || v.Raw[0] < '0' || v.Raw[0] > '9' {
		return 0, false
	}
	n, err := strconv.ParseFloat(string(v.Raw), 64)
	return n, err == nil && n <= 1<<53
}
