package scrape

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.uber.org/goleak"

	"github.com/phasetree/phasetree/internal/engine/all"
	"github.com/phasetree/phasetree/internal/model/attr"
	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/model/phase"
	"github.com/phasetree/phasetree/internal/server/target"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// transport answers requests without a network.
type transport func(*http.Request) (*http.Response, error)

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) { return t(r) }

func reply(status int, body string) *http.Response {
	header := http.Header{}
	if strings.HasSuffix(body, "# EOF\n") {
		header.Set("Content-Type", "application/openmetrics-text; version=1.0.0")
	}
	return &http.Response{StatusCode: status, Header: header, ContentLength: int64(len(body)), Body: io.NopCloser(strings.NewReader(body))}
}

func clientOf(t transport) *Client {
	return NewClient(&http.Client{Transport: t}, DefaultMaxBytes, DefaultMaxSeries)
}

func targetAt(tb testing.TB, endpoint string) target.Target {
	tb.Helper()
	address, err := target.ParseEndpoint(endpoint)
	require.NoError(tb, err)
	return target.Target{URL: address}
}

const (
	epoch = pcommon.Timestamp(1.8e18)
	step  = pcommon.Timestamp(15 * time.Second)
	// down stands for a scrape that fails.
	down = "down"
)

// script scrapes one target whose pages a test dictates.
type script struct {
	tb      testing.TB
	reader  *Reader
	batcher Batcher
	page    string
	now     pcommon.Timestamp
}

func newScript(tb testing.TB, t target.Target, native bool) *script {
	tb.Helper()
	t.URL, t.Name = targetAt(tb, "127.0.0.1:8000/metrics").URL, "s"
	s := &script{tb: tb, batcher: Batcher{Target: t, Native: native}, now: epoch - step}
	s.reader = NewReader(clientOf(func(r *http.Request) (*http.Response, error) {
		if s.page == down || r.URL.Path != "/metrics" {
			return reply(http.StatusServiceUnavailable, ""), nil
		}
		return reply(http.StatusOK, s.page), nil
	}), t)
	return s
}

func (s *script) batch(page string) pmetric.Metrics {
	s.page, s.now = page, s.now+step
	if s.reader.Read(s.tb.Context()) != nil {
		return s.batcher.Batch(s.reader.Plan, nil, s.now)
	}
	return s.batcher.Batch(s.reader.Plan, &s.reader.Page, s.now)
}

func (s *script) scrape(page string) []testbed.Sample { return testbed.Samples(s.batch(page)) }

func mapped(tb testing.TB, t target.Target, page string) []testbed.Sample {
	tb.Helper()
	return newScript(tb, t, false).scrape(page)
}

// only finds the one live sample of a metric whose labels have all the given values.
func only(tb testing.TB, samples []testbed.Sample, def *metric.Def, values ...string) testbed.Sample {
	tb.Helper()
	found := slices.DeleteFunc(slices.Clone(samples), func(s testbed.Sample) bool {
		return s.Stale || s.Metric.Name() != def.Name || slices.ContainsFunc(values, func(v string) bool { return !strings.Contains(s.Series(), `="`+v+`"`) })
	})
	require.Len(tb, found, 1, "%s %v in %v", def.Name, values, samples)
	return found[0]
}

func text(samples []testbed.Sample) string {
	var out strings.Builder
	for _, s := range samples {
		fmt.Fprintln(&out, s)
	}
	return out.String()
}

func TestASumThatIsNoNumberCostsOnlyItself(t *testing.T) {
	script := newScript(t, target.Target{}, false)
	for count, sum := range []string{"0", "NaN", "+Inf", "7"} {
		s := only(t, script.scrape(fmt.Sprintf("# TYPE tgi_request_duration histogram\ntgi_request_duration_count %d\ntgi_request_duration_sum %s\n", count, sum)), metric.RequestDuration)
		assert.Equal(t, uint64(count), s.Count)
		assert.Equal(t, sum == "0" || sum == "7", s.Metric.Histogram().DataPoints().At(0).HasSum())
	}
}

func TestCommonNamesProveNoEngine(t *testing.T) {
	for _, page := range []string{
		"app_requests_total{model=\"m\"} 1\napp_inflight_requests{model=\"m\"} 1\napp_active_requests{model=\"m\"} 1\n",
		"app_requests_total 1\napp_inflight_requests 1\napp_queued_requests 1\n",
		"app_num_requests_running{model_name=\"m\"} 1\n",
	} {
		assert.Equal(t, `up{phasetree.instance="s"} 1`+"\n", text(mapped(t, target.Target{}, page)))
	}
}

func TestDeclarationsGoFirst(t *testing.T) {
	samples := mapped(t, target.Target{Model: "mine", Role: phase.RoleDecode}, ranks(1))
	only(t, samples, metric.TokensInput, "mine", "decode")

	samples = mapped(t, target.Target{Model: "mine"}, prompts(`"a"`, 1)+prompts(`"b"`, 2))
	assert.InDelta(t, 2, only(t, samples, metric.TokensInput, "b").Value, 0, "two models stay two")

	up := only(t, mapped(t, target.Target{Engine: all.ByName("sglang")}, down), metric.Up, "sglang")
	assert.Equal(t, "sglang", up.Resource[attr.ServiceName])
}

func TestOnlyCommonBoundsAreKept(t *testing.T) {
	const name = "vllm:e2e_request_latency_seconds"
	page := "# TYPE " + name + " histogram\n"
	for engine, samples := range [][]string{{`_bucket{le="1",%s} 1`, `_bucket{le="2",%s} 2`}, {`_bucket{le="2",%s} 1`, `_bucket{le="5",%s} 3`}} {
		for _, sample := range append(samples, "_count{%s} 3", "_sum{%s} 4") {
			page += name + fmt.Sprintf(sample, fmt.Sprintf(`model_name="m",engine="%d"`, engine)) + "\n"
		}
	}
	s := only(t, mapped(t, target.Target{}, page), metric.RequestDuration)
	assert.Equal(t, [][]float64{{2}, {3, 3}, {8}}, [][]float64{s.Bounds, s.Buckets, {s.Value}})
}

// prompts is a line of vLLM's count of prompt tokens; labels starts with the model's name.
func prompts(labels string, value float64) string {
	return fmt.Sprintf("vllm:prompt_tokens_total{model_name=%s} %v\n", labels, value)
}

// ranks is a page with that count for each rank; a negative one is left out.
func ranks(values ...float64) string {
	page := "vllm:num_requests_running{model_name=\"m\"} 0\n"
	for rank, value := range values {
		if !(value < 0) {
			page += prompts(fmt.Sprintf(`"m",engine="%d"`, rank), value)
		}
	}
	return page
}

func TestSumsOverTime(t *testing.T) {
	started := func(t pcommon.Timestamp) string { return fmt.Sprintf("process_start_time_seconds %d\n", t/1e9) }
	mirror := func(rank, value int) string {
		return fmt.Sprintf("sglang:prompt_tokens_total{model_name=\"m\",tp_rank=\"%d\"} %d\n", rank, value)
	}
	const ms = pcommon.Timestamp(time.Millisecond)
	type point struct {
		value float64
		start pcommon.Timestamp
	}
	for name, c := range map[string]struct {
		pages []string
		want  []point
	}{
		"unknown start": {[]string{ranks(5), ranks(7)}, []point{{5, epoch}, {7, epoch}}},
		"start of the process": {
			[]string{ranks(5) + started(epoch-step), ranks(7) + started(epoch-step+1e9)}, []point{{5, epoch - step}, {7, epoch - step}},
		},
		"start of the series": {
			[]string{prompts(`"m"`, 5) + "vllm:prompt_tokens_created{model_name=\"m\"} 1.7e9\n" + started(1.6e18)}, []point{{5, 1.7e18}},
		},
		"server's clock is ahead": {[]string{ranks(5) + started(epoch+step)}, []point{{5, epoch}}},
		"series appears":          {[]string{ranks(), ranks(3)}, []point{{3, epoch + ms}}},
		"restart": {
			[]string{ranks(5, 5), down, ranks(1, 0), ranks(2, 1)}, []point{{10, epoch}, {1, epoch + ms}, {3, epoch + ms}},
		},
		"restart that has already caught up": {
			[]string{ranks(5) + started(epoch-step), ranks(9) + started(epoch+3e9)}, []point{{5, epoch - step}, {9, epoch + 3e9}},
		},
		"outage without a restart": {[]string{ranks(5), down, ranks(6)}, []point{{5, epoch}, {6, epoch}}},
		"one part restarts":        {[]string{ranks(5, 5), ranks(6, 1), ranks(6, 2)}, []point{{10, epoch}, {12, epoch}, {13, epoch}}},
		"part vanishes and returns": {
			[]string{ranks(5, 5), ranks(6), ranks(6, 7)}, []point{{10, epoch}, {11, epoch}, {13, epoch}},
		},
		"part is replaced":         {[]string{ranks(5), ranks(-1, 2)}, []point{{5, epoch}, {7, epoch}}},
		"restart with fewer parts": {[]string{ranks(5, 5), ranks(1)}, []point{{10, epoch}, {1, epoch + ms}}},
		"part is no number":        {[]string{ranks(5, 5), strings.Replace(ranks(6, 9), " 9", " NaN", 1)}, []point{{10, epoch}, {11, epoch}}},
		"lower mirror appears":     {[]string{mirror(1, 5), mirror(0, 6) + mirror(1, 6)}, []point{{5, epoch}, {6, epoch}}},
	} {
		t.Run(name, func(t *testing.T) {
			script := newScript(t, target.Target{}, false)
			var got []point
			for _, page := range c.pages {
				for _, s := range script.scrape(page) {
					if s.Metric.Name() == metric.TokensInput.Name && !s.Stale {
						got = append(got, point{s.Value, s.Start})
					}
				}
			}
			assert.Equal(t, c.want, got)
		})
	}
}

func TestSumCountsAllWorkWhileReplicasComeAndGo(t *testing.T) {
	random, script := rand.New(rand.NewPCG(1, 2)), newScript(t, target.Target{}, false)
	ids, values, work := []int{0, 1, 2}, make([]float64, 3), 0.0
	for round := range 1000 {
		gone := random.IntN(len(ids))
		ids[gone], values[gone] = round+3, 0
		page := ""
		for i, id := range ids {
			tokens := float64(random.IntN(100))
			values[i], work = values[i]+tokens, work+tokens
			page += prompts(fmt.Sprintf(`"m",ReplicaId="%d"`, id), values[i])
		}
		require.InDelta(t, work, only(t, script.scrape(page), metric.TokensInput).Value, 0)
	}
}

// backend keeps the series that have not been ended, and checks each batch.
type backend map[string]bool

func (b backend) take(tb testing.TB, samples []testbed.Sample) {
	tb.Helper()
	seen := map[string]bool{}
	for _, s := range samples {
		series := s.Resource[attr.ServiceName] + "/" + s.Series()
		require.False(tb, seen[series], "%s is in one batch twice", series)
		seen[series], b[series] = true, true
		if s.Stale {
			delete(b, series)
		}
	}
	for series := range b {
		require.True(tb, seen[series], "%s was neither sent nor ended", series)
	}
}

func TestEverySeriesIsEnded(t *testing.T) {
	script, live := newScript(t, target.Target{}, true), backend{}
	vllm := testbed.Page(t, "vllm")
	pages := []string{down, vllm, down, down, vllm, strings.ReplaceAll(vllm, "tiny-llama", "other"), "", "unknown 1\n"}
	for _, name := range testbed.PageNames(t) {
		pages = append(pages, testbed.Page(t, name))
	}
	for _, page := range pages {
		live.take(t, script.scrape(page))
		if page == down {
			assert.Len(t, live, 1, "only up is left")
		}
	}
	live.take(t, testbed.Samples(script.batcher.End(script.now)))
	assert.Empty(t, live)
}

func TestUpKeepsItsLabelsWhileDown(t *testing.T) {
	script := newScript(t, target.Target{}, false)
	before, after := only(t, script.scrape(ranks(1)), metric.Up), only(t, script.scrape(down), metric.Up)
	assert.Equal(t, before.Series(), after.Series())
	assert.Equal(t, []float64{1, 0}, []float64{before.Value, after.Value})
	assert.Equal(t, map[string]string{
		"service.name": "vllm", "service.instance.id": "s", "server.address": "127.0.0.1", "server.port": "8000", "url.scheme": "http",
	}, after.Resource)
}

func TestANewModelAtEveryScrapeDoesNotGrowMemory(t *testing.T) {
	script, page := newScript(t, target.Target{}, true), testbed.Page(t, "tensorrt-llm")
	heapAfter := func(from, to int) int64 {
		for i := from; i < to; i++ {
			script.batch(strings.ReplaceAll(page, "llm-8b", fmt.Sprint(i)))
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	early := heapAfter(0, 20)
	assert.Less(t, heapAfter(20, 320)-early, int64(300_000), "a kilobyte for each model")
	runtime.KeepAlive(script)
}

// FuzzPages checks what must hold of our metrics whatever a server shows.
func FuzzPages(f *testing.F) {
	const histogram = "# TYPE tgi_request_duration histogram\ntgi_request_duration_bucket{le=\"1\"} 1\ntgi_request_duration_count 2\ntgi_request_duration_sum 3\n"
	f.Add(ranks(5, 5), ranks(6))
	f.Add(histogram, strings.Replace(histogram, `"1"`, `"2"`, 1)+"tgi_request_success 1\n")
	f.Add("sglang:num_queue_reqs{model_name=\"m\",tp_rank=\"1\",engine_type=\"decode\"} 1\n", "sglang:num_requests_total 1\nsglang:num_requests_total{model_name=\"m\"} 1\n")
	f.Add("nv_inference_request_success{model=\"a\"} 1\nvllm:prompt_tokens_total{model=\"b\",version=\"1\"} 1\n", "dynamo_component_requests_total{dynamo_endpoint=\"generate\"} 1\n")
	f.Fuzz(func(t *testing.T, first, second string) {
		script, live, last := newScript(t, target.Target{}, false), backend{}, map[string]testbed.Sample{}
		for _, page := range []string{first, second, first, second} {
			samples := script.scrape(page)
			live.take(t, samples)
			for _, s := range samples {
				before, had := last[s.Series()]
				if last[s.Series()] = s; s.Stale {
					delete(last, s.Series())
					continue
				}
				require.GreaterOrEqual(t, s.Value, 0.0)
				require.LessOrEqual(t, s.Start, s.Time)
				for _, n := range s.Buckets {
					require.LessOrEqual(t, n, float64(s.Count))
				}
				if had && s.Metric.Type() == pmetric.MetricTypeSum && s.Start == before.Start {
					require.GreaterOrEqual(t, s.Value, before.Value*(1-1e-12), "a sum fell without a new start")
				}
			}
		}
	})
}

func BenchmarkScrape(b *testing.B) {
	for _, name := range []string{"llama.cpp", "vllm", "sglang-tp2-priority"} {
		for _, native := range []bool{true, false} {
			b.Run(fmt.Sprintf("%s/native=%v", name, native), func(b *testing.B) {
				script, page := newScript(b, target.Target{}, native), testbed.Page(b, name)
				b.SetBytes(int64(len(page)))
				b.ReportAllocs()
				for b.Loop() {
					script.batch(page)
				}
			})
		}
	}
}
