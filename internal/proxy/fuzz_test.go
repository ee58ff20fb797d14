package proxy_test

import (
	"net/http"
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/engine/all"
	"github.com/phasetree/phasetree/internal/engine/reply"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/proxy"
	"github.com/phasetree/phasetree/internal/proxy/report"
)

// FuzzReply holds for any bytes: how a reply is cut into pieces does not
// matter, and its phases lie in order inside the request.
func FuzzReply(f *testing.F) {
	types := []string{unary, ndjson, sse}
	for file := range files {
		for _, x := range exchanges(f, file) {
			if n := len(x.Chunks); n > 0 && len(x.Chunks[n-1].Data) < 1000 {
				for kind := range types {
					f.Add(uint8(kind), []byte(x.Chunks[0].Data), []byte(x.Chunks[n-1].Data), uint8(7))
				}
			}
		}
	}
	var fields []reply.Fields
	for _, e := range proxy.Engines {
		fields = append(fields, e.Replies.Fields)
	}
	vocabulary, meter, start := reply.NewVocabulary(fields...), report.NewMeter("test"), pcommon.NewTimestampFromTime(epoch)

	f.Fuzz(func(t *testing.T, kind uint8, first, last []byte, piece uint8) {
		read := func(piece int) reply.Body {
			reader := reply.NewReader(vocabulary, http.Header{"Content-Type": {types[kind%3]}})
			for p := range slices.Chunk(first, piece) {
				reader.Feed(p, phase.After(start, 700*ms))
			}
			for p := range slices.Chunk(last, piece) {
				reader.Feed(p, phase.After(start, 900*ms))
			}
			return reader.Body()
		}
		call := &proxy.Call{Exchange: reply.Exchange{
			Interval:  phase.Interval{Start: start, End: phase.After(start, 901*ms)},
			Operation: []string{reply.Chat, reply.Embeddings}[kind/3%2],
			Crowded:   kind/6%2 == 1,
			Status:    http.StatusOK,
			Body:      read(whole),
		}}
		require.Equal(t, call.Body, read(int(piece)+1))

		record := report.NewRecord(call, all.ByName("ollama"), true)
		at := start
		for _, p := range record.Phases {
			require.True(t, at <= p.Start && p.Start < p.End && p.End <= record.End, "%+v", record.Phases)
			at = p.End
		}
		require.True(t, record.FirstToken == 0 || start <= record.FirstToken && record.FirstToken <= record.End)
		require.True(t, utf8.ValidString(record.Model+record.ID+record.Cause))
		require.Len(t, spansOf(record), 1+len(record.Phases))
		meter.Observe(record)
	})
}
