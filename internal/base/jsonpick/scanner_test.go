package jsonpick

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var wanted = []string{"a", "b.a", "b.c.d"}

// pick lists the wanted values of a document that comes in pieces.
func pick(doc string, piece int) (found []string, documents int) {
	fields := Fields[[]string]{}
	for _, path := range wanted {
		fields[path] = func(found *[]string, v Value) {
			*found = append(*found, path+"="+[...]string{Literal: string(v.Raw), String: strconv.Quote(v.Text()), Object: "{}"}[v.Kind])
		}
	}
	scanner := NewScanner(Compile(fields), &found)
	for p := range slices.Chunk([]byte(doc), piece) {
		scanner.Scan(p)
	}
	return found, scanner.Documents
}

var examples = map[string][]string{
	`{"a":1,"x":{"a":2},"b":{"a":"\u00e9","c":{"d":null}}}`: {`a=1`, `b.a="é"`, `b.c.d=null`},
	`[{"b":[{"a":true},{"x":"}]","a":[1,"2",{}]}]}]`:        {`b.a=true`, `b.a=1`, `b.a="2"`, `b.a={}`},
	`{"x":"\\","y":"\\\",\"a\":1","a":"\"q\""}`:             {`a="\"q\""`},
	"{ \"a\" :\r\n\t-1.5e3 }":                               {`a=-1.5e3`},
	`{"":0,"b":[{"c":{}},"a"],"a":""}`:                      {`a=""`},
}

func TestPicksHoweverCut(t *testing.T) {
	for doc, want := range examples {
		for piece := 1; piece <= len(doc); piece++ {
			found, documents := pick(doc, piece)
			require.Equal(t, want, found, "%s in pieces of %d", doc, piece)
			require.Equal(t, 1, documents)
		}
	}
}

func TestSizeAndDepthCostNoMemory(t *testing.T) {
	const n = 1 << 20
	doc := `{"b":` + strings.Repeat("[", n) + strings.Repeat("]", n) + `,"` + strings.Repeat("k", n) + `":0,"a":"` + strings.Repeat("x", n) + `"}`
	found, _ := pick(doc, 4096)
	assert.Equal(t, []string{`a="` + strings.Repeat("x", MaxText) + `"`}, found)

	data, seen := []byte(doc), 0
	scanner := NewScanner(Compile(Fields[int]{"a": func(seen *int, _ Value) { *seen++ }, "b": func(*int, Value) {}}), &seen)
	assert.Zero(t, testing.AllocsPerRun(1, func() { scanner.Scan(data) }))
	assert.Equal(t, 2, seen)
}

func TestNumber(t *testing.T) {
	for text, want := range map[string]bool{"0": true, "1.5e3": true, "-1": false, "NaN": false, "Inf": false, "1e400": false, "1e16": false, "1x": false, "null": false} {
		_, ok := Value{Literal, []byte(text)}.Number()
		assert.Equal(t, want, ok, text)
	}
}

// reference does pick's job with encoding/json.
func reference(t *testing.T, d *json.Decoder, path string, found *[]string) {
	t.Helper()
	token, err := d.Token()
	require.NoError(t, err)
	var text string
	switch v := token.(type) {
	case json.Delim:
		text = "{}"
	case string:
		text = strconv.Quote(v)
	case json.Number:
		text = v.String()
	case bool:
		text = strconv.FormatBool(v)
	default:
		text = "null"
	}
	if token != json.Delim('[') && slices.Contains(wanted, strings.TrimPrefix(path, ".")) {
		*found = append(*found, path[1:]+"="+text)
	}
	if _, nested := token.(json.Delim); !nested {
		return
	}
	for d.More() {
		inner := path
		if token == json.Delim('{') {
			key, err := d.Token()
			require.NoError(t, err)
			inner += "." + strings.ReplaceAll(key.(string), ".", "_")
		}
		reference(t, d, inner, found)
	}
	_, err = d.Token()
	require.NoError(t, err)
}

func FuzzScanner(f *testing.F) {
	for doc := range examples {
		f.Add([]byte(doc), uint8(3))
	}
	f.Fuzz(func(t *testing.T, doc []byte, piece uint8) {
		found, _ := pick(string(doc), len(doc)+1)
		inPieces, _ := pick(string(doc), int(piece)+1)
		require.Equal(t, found, inPieces)

		// Beyond the stated limits, and for keys spelled with escapes, the two differ by design.
		if json.Valid(doc) && utf8.Valid(doc) && len(doc) <= MaxText && bytes.Count(doc, []byte("[")) < maxDepth-3 && !bytes.Contains(doc, []byte(`\u006`)) {
			var want []string
			decoder := json.NewDecoder(bytes.NewReader(doc))
			decoder.UseNumber()
			reference(t, decoder, "", &want)
			require.Equal(t, want, found)
		}
	})
}
