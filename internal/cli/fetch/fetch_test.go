package fetch

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/model/spanio"
)

type result struct {
	ids     []pcommon.TraceID
	starts  []pcommon.Timestamp
	share   float64
	missing error
	err     error
}

func read(t *testing.T, address string, options Options) (r result) {
	t.Helper()
	options.Since, options.Until = cmp.Or(options.Since, epoch.Add(-time.Hour)), cmp.Or(options.Until, epoch.Add(time.Hour))
	source, err := Open(address, options)
	require.NoError(t, err)
	_, r.err = source.Read(t.Context(), Handler{
		Take: func(td ptrace.Traces) error {
			for span := range spanio.All(td) {
				r.ids, r.starts = append(r.ids, span.TraceID()), append(r.starts, span.StartTimestamp())
			}
			return nil
		},
		Progress: func(_ int, share float64) { r.share = share },
		Missing:  func(err error) { r.missing = errors.Join(r.missing, err) },
	})
	return r
}

func idsInOrder(traces []stored) (ids []pcommon.TraceID) {
	for _, s := range slices.SortedFunc(slices.Values(traces), func(a, b stored) int { return a.start.Compare(b.start) }) {
		ids = append(ids, s.id)
	}
	return ids
}

func TestEveryTraceComesOnceAndInOrder(t *testing.T) {
	for name, m := range map[string]*mock{
		"one page of Jaeger":       {traces: spread(300, time.Minute)},
		"several pages of Jaeger":  {traces: spread(2500, time.Hour)},
		"Jaeger with a silent cap": {traces: spread(600, 10*time.Minute), silentCap: 100},
		"Tempo":                    {tempo: true, traces: spread(200, time.Hour)},
		"Tempo with a low limit":   {tempo: true, traces: spread(300, 10*time.Minute), maxLimit: 50},
		"Tempo with a silent cap":  {tempo: true, traces: spread(300, 10*time.Minute), silentCap: 20},
	} {
		t.Run(name, func(t *testing.T) {
			r := read(t, m.serve(t), Options{})
			require.NoError(t, errors.Join(r.err, r.missing))
			assert.Equal(t, idsInOrder(m.traces), r.ids)
			assert.InDelta(t, 1, r.share, 0)
			t.Logf("%d searches listed %d traces", m.searches.Load(), m.listed.Load())
			assert.Less(t, m.searches.Load(), int64(120))
			assert.Less(t, m.listed.Load(), int64(4*len(m.traces)))
		})
	}
}

func TestServices(t *testing.T) {
	for _, tempo := range []bool{false, true} {
		m := &mock{tempo: tempo, traces: spread(60, time.Minute)}
		const odd = `a "b" \ || c`
		for i := range 20 {
			m.traces[i].service = odd
		}
		address := m.serve(t)
		assert.Equal(t, idsInOrder(m.traces), read(t, address, Options{}).ids)
		assert.Equal(t, idsInOrder(m.traces), read(t, address, Options{Services: []string{"vllm", odd, "vllm"}}).ids)
		assert.Equal(t, idsInOrder(m.traces[:20]), read(t, address, Options{Services: []string{odd}}).ids)
		require.ErrorContains(t, read(t, address, Options{Services: []string{"vlm"}}).err, "service")
	}
	m := &mock{traces: spread(30, time.Minute)}
	for i := range m.traces {
		m.traces[i].service = fmt.Sprint("service-", i)
	}
	assert.ErrorContains(t, read(t, m.serve(t), Options{}).err, "it has 30 services; name the inference servers' with --service: service-0, ")
}

func answering(path string, code int, body string) func(http.ResponseWriter, *http.Request) bool {
	return func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.HasSuffix(r.URL.Path, path) {
			return false
		}
		http.Error(w, body, code)
		return true
	}
}

func TestItSaysWhatTheBackendCutShort(t *testing.T) {
	burst := spread(150, 10*time.Minute)
	for i := range 100 {
		burst[i].start = epoch.Add(time.Minute + 500*time.Microsecond)
	}
	for want, m := range map[string]*mock{
		"at most 30 traces for one search": {traces: burst, silentCap: 30},
		"at most 40 traces for one search": {tempo: true, traces: burst, maxLimit: 40},
		"did not give trace " + burst[0].id.String() + ": it answered 422": {
			tempo: true, traces: burst, intercept: answering(burst[0].id.String(), http.StatusUnprocessableEntity, "trace exceeds max size"),
		},
	} {
		r := read(t, m.serve(t), Options{})
		require.NoError(t, r.err)
		require.ErrorContains(t, r.missing, want)
		assert.Subset(t, r.ids, idsInOrder(burst[100:]), "the rest is read")
	}
	for want, m := range map[string]*mock{
		"finished 1 of a search's 9 jobs": {tempo: true, traces: burst, intercept: answering("/search", http.StatusOK, `{"traces":[{"traceID":"1"}],"metrics":{"completedJobs":1,"totalJobs":9}}`)},
		"an error (a shard is down)":      {traces: burst, intercept: answering("/traces", http.StatusOK, `{"data":[`+burst[0].forJaeger()+`],"errors":[{"msg":"a shard is down"}]}`)},
	} {
		r := read(t, m.serve(t), Options{})
		require.ErrorContains(t, r.missing, want)
		assert.Len(t, r.ids, 1)
	}
}

func TestABackendThatIgnoresTimesIsNotAskedForEver(t *testing.T) {
	m := &mock{traces: spread(12, time.Minute)}
	m.intercept = func(_ http.ResponseWriter, r *http.Request) bool {
		r.URL.RawQuery = "service=vllm&limit=1000&start=0&end=9000000000000000"
		return false
	}
	assert.Len(t, read(t, m.serve(t), Options{}).ids, 12)
	assert.Less(t, m.searches.Load(), int64(100))
}

func TestOneTraceBringsItsServersNeighbours(t *testing.T) {
	traces := spread(200, time.Hour)
	own := traces[7]
	near := slices.DeleteFunc(slices.Clone(traces), func(s stored) bool {
		return s.pod != own.pod || s.start.Before(own.start.Add(-neighboursBefore)) || s.start.After(own.start.Add(time.Second+neighboursAfter))
	})
	require.Greater(t, len(near), 3)
	panes := fmt.Sprintf(`{"x":{"datasource":"traces","queries":[{"refId":"A","datasource":{"type":"tempo","uid":"traces"},"query":%q}]}}`, own.id.String())
	for path, tempo := range map[string]bool{"/trace/8?uiFind=1": false, "/api/v2/traces/8": true, "/explore?schemaVersion=1&panes=" + url.QueryEscape(panes): true} {
		m := &mock{tempo: tempo, traces: traces}
		r := read(t, m.serve(t)+path, Options{})
		require.NoError(t, errors.Join(r.err, r.missing), path)
		assert.Equal(t, idsInOrder(near), r.ids, path)
	}

	address := (&mock{traces: traces, intercept: answering("/traces", http.StatusInternalServerError, "down")}).serve(t)
	r := read(t, address+"/trace/8", Options{})
	assert.Equal(t, []pcommon.TraceID{own.id}, r.ids)
	require.ErrorContains(t, r.missing, "causes may be missing")
	assert.ErrorContains(t, read(t, address+"/trace/ffff", Options{}).err, "Jaeger has no trace")
}

func TestKeysReachOnlyTheBackend(t *testing.T) {
	var elsewhere atomic.Int64
	other := (&mock{intercept: func(http.ResponseWriter, *http.Request) bool { elsewhere.Add(1); return true }}).serve(t)
	echo := func(r *http.Request) string { return fmt.Sprint(r.URL, r.Header, r.FormValue("token")) }
	for want, answer := range map[string]http.HandlerFunc{
		"401 Unauthorized": func(w http.ResponseWriter, r *http.Request) { http.Error(w, echo(r), http.StatusUnauthorized) },
		"redirects are not followed": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, other+r.URL.String(), http.StatusTemporaryRedirect)
		},
		"EOF":        func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"login page": func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "<html>", echo(r)) },
		"cannot be read": func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprintf(w, `{"data":null,"errors":[{"msg":%q}]}`, r.Header.Get("X-Key"))
		},
	} {
		for _, path := range []string{"/api/", "/api/traces"} {
			m := &mock{traces: spread(1, time.Second), intercept: func(w http.ResponseWriter, r *http.Request) bool {
				_, password, _ := r.BasicAuth()
				assert.Equal(t, []string{"secret-1", "secret-2", "secret-3"}, []string{password, r.FormValue("token"), r.Header.Get("X-Key")})
				if strings.HasPrefix(r.URL.Path, path) {
					answer(w, r)
				}
				return strings.HasPrefix(r.URL.Path, path)
			}}
			err := read(t, strings.Replace(m.serve(t), "//", "//me:secret-1@", 1)+"?token=secret-2", Options{Headers: []string{"X-Key: secret-3"}}).err
			require.Error(t, err)
			assert.NotRegexp(t, "secret|bWU6c2Vj", err.Error())
			if path == "/api/traces" {
				require.ErrorContains(t, err, want)
			}
		}
	}
	assert.Zero(t, elsewhere.Load())
}

func TestABusyBackendIsAskedAgain(t *testing.T) {
	var calls atomic.Int64
	m := &mock{traces: spread(3, time.Second), intercept: func(w http.ResponseWriter, r *http.Request) bool {
		return calls.Add(1) == 2 && answering("", http.StatusTooManyRequests, "")(w, r)
	}}
	assert.Len(t, read(t, m.serve(t), Options{}).ids, 3)
}

func TestAnAnswerIsBounded(t *testing.T) {
	var member bytes.Buffer
	writer := gzip.NewWriter(&member)
	_, err := writer.Write(bytes.Repeat([]byte(" "), 1<<20))
	require.NoError(t, errors.Join(err, writer.Close()))
	m := &mock{intercept: func(w http.ResponseWriter, _ *http.Request) bool {
		w.Header().Set("Content-Encoding", "gzip")
		for {
			if _, err := w.Write(member.Bytes()); err != nil {
				return true
			}
		}
	}}
	assert.ErrorContains(t, read(t, m.serve(t), Options{}).err, "over 64 MiB")
}

func TestAddresses(t *testing.T) {
	const id, proxy = "000000000000000000000000000abc12", "http://g/sub/api/datasources/proxy/uid/"
	for text, want := range map[string]string{
		"http://j:16686/":                  "http://j:16686",
		"HTTPS://j/jaeger/trace/ABC12":     "https://j/jaeger " + id,
		"http://j/api/v3/traces/abc12?k=v": "http://j?k=v " + id,
		"http://j/search?end=1772366400000000&limit=20&lookback=1h&maxDuration&minDuration&service=vllm&start=1772362800000000": "http://j  vllm 1h0m0s",
		`http://g/sub/explore?left={"datasource":"t1","queries":[{"query":"abc12"}]}`:                                           proxy + "t1 " + id,
		`http://g/sub/explore?panes={"a":{"datasource":"t2","queries":[{"query":"{}"}]}}`:                                       proxy + "t2",
		"http://g/sub/a/grafana-exploretraces-app/explore?var-ds=t3&traceId=abc12":                                              proxy + "t3 " + id,
		`http://g/explore?left={"datasource":"../../admin"}`:                                                                    "names no data source",
		"http://j/trace/xyz":                 "hexadecimal",
		"http://j/search?service=a&tags={a}": "searches by tags",
		"http://me:12/cret@j":                "%2F",
	} {
		require.True(t, IsURL(text))
		a, err := parseAddress(text)
		if err != nil {
			require.NotContains(t, want, "http", err)
			require.ErrorContains(t, err, want)
			continue
		}
		assert.Equal(t, want, strings.TrimSpace(strings.TrimSuffix(fmt.Sprintf("%s %s %s %s", a.base, a.trace, a.service, a.until.Sub(a.since)), " 0s")))
	}
}

func FuzzAddress(f *testing.F) {
	f.Add("http://me:key@j/a/trace/abc?x=1")
	f.Add(`http://g/explore?panes={"a":{"datasource":"t","queries":[{"query":"1"}]}}`)
	f.Fuzz(func(t *testing.T, text string) {
		given, err := url.Parse(strings.TrimSpace(text))
		if a, parseErr := parseAddress(text); err == nil && parseErr == nil && IsURL(text) {
			require.Equal(t, given.Host, a.base.Host)
		}
	})
}

func TestParseTime(t *testing.T) {
	now := epoch.In(time.FixedZone("", 3600))
	for text, ago := range map[string]time.Duration{
		"90m": 90 * time.Minute, "2d": 48 * time.Hour, "12:30": 30 * time.Minute, "14:00:00": 23 * time.Hour,
		"2026-03-01": 13 * time.Hour, "2026-03-01 12:00": time.Hour, "2026-03-01T11:59:59.5Z": 500 * time.Millisecond,
	} {
		parsed, err := ParseTime(text, now)
		require.NoError(t, err, text)
		assert.Equal(t, ago, now.Sub(parsed), text)
	}
	for _, text := range []string{"", "5", "-1h", "yesterday", "25:00", "0001-01-01"} {
		_, err := ParseTime(text, now)
		assert.Error(t, err, text)
	}
}
