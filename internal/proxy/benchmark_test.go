package proxy

import (
	"net/http"
	"strings"
	"testing"

	"github.com/phasetree/phasetree/internal/engine/reply"
)

func BenchmarkReader(b *testing.B) {
	for name, tc := range map[string]struct{ contentType, piece string }{
		"sse": {"text/event-stream", `data: {"choices":[{"finish_reason":null,"index":0,"delta":{"content":"v"}}],"created":1798874073,` +
			`"id":"chatcmpl-iTpEJcZdQYViaGwfk1rLxsSir8t68LGC","model":"tiny","system_fingerprint":"b1-3c585b3","object":"chat.completion.chunk"}` + "\n\n"},
		"ndjson":     {"application/x-ndjson", `{"model":"tiny","created_at":"2027-01-02T07:15:05.628901321Z","message":{"role":"assistant","content":"w"},"done":false}` + "\n"},
		"embeddings": {"application/json", `{"embeddings":[[` + strings.Repeat("-0.041473694,", 2000) + `0]]}`},
	} {
		b.Run(name, func(b *testing.B) {
			reader, piece := reply.NewReader(replyFields, http.Header{"Content-Type": {tc.contentType}}), []byte(tc.piece)
			b.SetBytes(int64(len(piece)))
			b.ReportAllocs()
			for b.Loop() {
				reader.Feed(piece, 1)
			}
		})
	}
}
