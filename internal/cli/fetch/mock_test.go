package fetch

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
)

var epoch = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

// stored is a trace of one vLLM request, which takes a second.
type stored struct {
	id           pcommon.TraceID
	start        time.Time
	service, pod string
}

// spread makes n traces at random times, on two pods of one service.
func spread(n int, over time.Duration) []stored {
	random, traces := rand.New(rand.NewPCG(1, 2)), make([]stored, n)
	for i := range traces {
		traces[i] = stored{start: epoch.Add(time.Duration(random.Int64N(over.Microseconds())) * time.Microsecond), service: "vllm", pod: fmt.Sprint("pod-", i%2)}
		binary.BigEndian.PutUint64(traces[i].id[8:], uint64(i+1))
	}
	return traces
}

// mock is a Jaeger or a Tempo. Tempo's part follows its source of August 2026:
// pkg/api/http.go, pkg/tempopb/tempo.proto and modules/frontend.
type mock struct {
	tempo  bool
	traces []stored
	// silentCap shortens every page without a word, and maxLimit is Tempo's max_result_limit.
	silentCap, maxLimit int
	// intercept answers a call in the mock's place if it returns true.
	intercept func(http.ResponseWriter, *http.Request) bool
	searches  atomic.Int64
	listed    atomic.Int64
}

func (m *mock) serve(t *testing.T) string {
	t.Helper()
	server := httptest.NewServer(m)
	t.Cleanup(server.Close)
	return server.URL
}

func (m *mock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if m.intercept != nil && m.intercept(w, r) {
		return
	}
	_, path, _ := strings.Cut(r.URL.Path, "/api/datasources/proxy/uid/traces")
	if path == "" {
		path = r.URL.Path
	}
	id, byID := strings.CutPrefix(path, "/api/traces/")
	switch {
	case byID:
		i := slices.IndexFunc(m.traces, func(s stored) bool { return s.id.String() == id })
		switch {
		case i < 0:
			http.NotFound(w, r)
		case m.tempo:
			fmt.Fprint(w, m.traces[i].forTempo())
		default:
			fmt.Fprintf(w, `{"data":[%s],"errors":null}`, m.traces[i].forJaeger())
		}
	case m.tempo && path == "/api/echo":
		http.Error(w, "echo", http.StatusOK)
	case !m.tempo && path == "/api/services":
		var names []string
		for _, s := range m.traces {
			names = append(names, s.service)
		}
		slices.Sort(names)
		list, _ := json.Marshal(slices.Compact(names))
		fmt.Fprintf(w, `{"data":%s,"total":1,"limit":0,"offset":0,"errors":null}`, list)
	case m.tempo && path == "/api/search", !m.tempo && path == "/api/traces":
		m.search(w, r)
	default:
		http.NotFound(w, r)
	}
}

func (m *mock) search(w http.ResponseWriter, r *http.Request) {
	m.searches.Add(1)
	number := func(name string) int64 { n, _ := strconv.ParseInt(r.FormValue(name), 10, 64); return n }
	start, end, limit := number("start"), number("end"), int(number("limit"))
	if m.maxLimit > 0 && limit > m.maxLimit {
		http.Error(w, fmt.Sprintf("limit %d exceeds max limit %d", limit, m.maxLimit), http.StatusBadRequest)
		return
	}
	if m.tempo && (end <= start || end-start > 168*3600) {
		http.Error(w, "bad range", http.StatusBadRequest)
		return
	}
	var found []stored
	for _, s := range m.traces {
		fits := s.start.UnixMicro() >= start && s.start.UnixMicro() <= end &&
			r.FormValue("service") == s.service && slices.Contains([]string{"", "k8s.pod.name:" + s.pod}, r.FormValue("tag"))
		if service := fmt.Sprintf("{resource.service.name=%q", s.service); m.tempo {
			fits = s.start.Unix() <= end && s.start.Unix()+1 >= start &&
				slices.Contains([]string{"{}", service + "}", fmt.Sprintf("%s && resource.k8s.pod.name=%q}", service, s.pod)}, r.FormValue("q"))
		}
		if fits {
			found = append(found, s)
		}
	}
	// Jaeger keeps the newest, and Tempo whichever it finds first.
	if !m.tempo {
		slices.SortFunc(found, func(a, b stored) int { return b.start.Compare(a.start) })
	}
	if m.silentCap > 0 {
		limit = min(limit, m.silentCap)
	}
	var items []string
	for _, s := range found[:min(len(found), limit)] {
		if m.listed.Add(1); m.tempo {
			items = append(items, fmt.Sprintf(`{"traceID":%q,"rootServiceName":%q,"startTimeUnixNano":"%d","durationMs":1000}`, strings.TrimLeft(s.id.String(), "0"), s.service, s.start.UnixNano()))
		} else {
			items = append(items, s.forJaeger())
		}
	}
	if m.tempo {
		fmt.Fprintf(w, `{"traces":[%s],"metrics":{"inspectedBytes":"1","completedJobs":3,"totalJobs":3}}`, strings.Join(items, ","))
	} else {
		fmt.Fprintf(w, `{"data":[%s],"total":0,"limit":0,"offset":0,"errors":null}`, strings.Join(items, ","))
	}
}

func (s stored) forJaeger() string {
	return fmt.Sprintf(`{"traceID":%q,"spans":[{"traceID":%[1]q,"spanID":"01","operationName":"llm_request","startTime":%d,"duration":1000000,"processID":"p1","tags":[
		{"key":"gen_ai.latency.time_in_queue","type":"float64","value":0.1},{"key":"gen_ai.latency.time_to_first_token","type":"float64","value":0.2},{"key":"gen_ai.latency.e2e","type":"float64","value":1}]}],
		"processes":{"p1":{"serviceName":%q,"tags":[{"key":"k8s.pod.name","type":"string","value":%q}]}}}`, s.id.String(), s.start.UnixMicro(), s.service, s.pod)
}

func (s stored) forTempo() string {
	return fmt.Sprintf(`{"batches":[{"resource":{"attributes":[{"key":"service.name","value":{"stringValue":%q}},{"key":"k8s.pod.name","value":{"stringValue":%q}}]},
		"scopeSpans":[{"scope":{},"spans":[{"traceId":%q,"spanId":"AAAAAAAAAAE=","name":"llm_request","kind":"SPAN_KIND_SERVER","startTimeUnixNano":"%d","endTimeUnixNano":"%d","attributes":[
		{"key":"gen_ai.latency.time_in_queue","value":{"doubleValue":0.1}},{"key":"gen_ai.latency.time_to_first_token","value":{"doubleValue":0.2}},{"key":"gen_ai.latency.e2e","value":{"doubleValue":1}}]}]}]}]}`,
		s.service, s.pod, base64.StdEncoding.EncodeToString(s.id[:]), s.start.UnixNano(), s.start.Add(time.Second).UnixNano())
}
