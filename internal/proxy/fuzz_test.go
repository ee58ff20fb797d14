package proxy_test

import (
	"cmp"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/phasetree/phasetree/internal/proxy"
	"github.com/phasetree/phasetree/internal/proxy/report"
	rt "github.com/phasetree/phasetree/internal/testing/replytest"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// FuzzReply holds for any bytes and any engine: how a reply is cut into pieces
// does not matter, and its phases lie in order inside the request.
func FuzzReply(f *testing.F) {
	types := []string{rt.Unary, rt.NDJSON, rt.SSE}
	for i, e := range proxy.Engines {
		for _, x := range rt.Recorded(f, e.Name) {
			if n := len(x.Chunks); n > 0 && len(x.Chunks[n-1].Data) < 1000 {
				for kind := range types {
					f.Add(uint8(i), uint8(kind), x.Request.Body, x.Chunks[0].Data, x.Chunks[n-1].Data, uint8(7))
				}
			}
		}
	}

	f.Fuzz(func(t *testing.T, engine, kind uint8, asked, first, last string, piece uint8) {
		name := ""
		if i := int(engine) % (len(proxy.Engines) + 1); i < len(proxy.Engines) {
			name = proxy.Engines[i].Name
		}
		x := rt.New(name, []string{rt.Chat, "/v1/embeddings"}[kind/3%2], types[kind%3], rt.At(700, cmp.Or(first, " ")), rt.At(900, cmp.Or(last, " "))).Asking(asked)
		x.Concurrent = kind/6%2 == 1
		require.Equal(t, x.Call(t, rt.Whole).Body, x.Call(t, int(piece)+1).Body)

		record := x.Record(t)
		at := record.Start
		for _, p := range record.Phases {
			require.True(t, at <= p.Start && p.Start < p.End && p.End <= record.End, "%+v", record.Phases)
			at = p.End
		}
		require.True(t, record.FirstToken == 0 || record.Start <= record.FirstToken && record.FirstToken <= record.End)
		require.True(t, utf8.ValidString(record.Model+record.ID+record.Failure))
		require.Len(t, testbed.Spans(report.Traces([]*report.Record{record})), 1+len(record.Phases))
		report.NewMeter().Observe(record)
	})
}
