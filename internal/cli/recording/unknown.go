package recording

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/valyala/fastjson"

	"github.com/phasetree/phasetree/internal/view/terminal"
)

// formats names what can be read.
const formats = "OTLP as JSON or from the Collector's file exporter (json or proto), " +
	"JSON traces from Jaeger, Tempo, Grafana or Zipkin (v2), and Dynamo's request records; each plain, gzip or zstd"

// unknownFormat names what was found in place of a format that can be read.
type unknownFormat string

func (u unknownFormat) Error() string {
	return "this is " + string(u) + ". What can be read: " + formats
}

// unknownFile goes by a file's first bytes; nil if it may hold text.
func unknownFile(head []byte) error {
	for magic, name := range map[string]unknownFormat{
		"PK\x03\x04":          "a zip archive, which must be unpacked",
		"BZh":                 "bzip2 data, which must be unpacked",
		"\xfd7zXZ":            "xz data, which must be unpacked",
		"PAR1":                "a Parquet file",
		"\x89PNG":             "a PNG image",
		"\x1f\x8b":            "gzip data inside other compression",
		"SQLite format 3\x00": "an SQLite database",
	} {
		if bytes.HasPrefix(head, []byte(magic)) {
			return name
		}
	}
	switch {
	case len(head) > 262 && string(head[257:262]) == "ustar":
		return unknownFormat("a tar archive, which must be unpacked")
	case !slices.ContainsFunc(head, func(c byte) bool { return c > 0 && c < '\a' }):
		return nil
	case head[0] == 0x0a:
		return unknownFormat("protobuf without the file exporter's length before it")
	default:
		return unknownFormat("binary data")
	}
}

// unknownText goes by the start of a line, which it never quotes: it may be a prompt.
func unknownText(line []byte) error {
	line, _, _ = bytes.Cut(line, []byte("\n"))
	switch {
	case line[0] == '<':
		return unknownFormat("HTML or XML, perhaps a login page")
	case bytes.HasPrefix(line, []byte("# HELP ")), bytes.HasPrefix(line, []byte("# TYPE ")):
		return unknownFormat("a page of Prometheus metrics")
	case line[0] == '"' && bytes.Contains(line, []byte(`","`)), bytes.Count(line, []byte(",")) > 2 && !bytes.ContainsAny(line, " :"):
		return unknownFormat("CSV")
	default:
		return unknownFormat("text that is not JSON")
	}
}

func unknownJSON(p piece) error {
	switch {
	case p.has("traces"):
		return unknownFormat("a Tempo search result, which lists traces but not their spans; get each from /api/traces/ID")
	case p.has("binaryAnnotations"):
		return unknownFormat("Zipkin's v1 JSON")
	case p.has("resourceProfiles"):
		return unknownFormat("an export of OTLP profiles")
	case p.has("error") && len(p.keys) == 1:
		return errorReply(fastjson.GetString(p.data, "error", "message") + fastjson.GetString(p.data, "error"))
	default:
		return unknownFormat("JSON with the keys " + terminal.Text(strings.Join(p.keys, ", ")))
	}
}

// errorReply is a backend's error that was saved in place of a trace.
func errorReply(message string) error {
	return unknownFormat(fmt.Sprintf("a server's error reply (%s)", terminal.Text(message)))
}
