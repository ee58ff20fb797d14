//go:build e2e

package engines

import (
	"cmp"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	prom "github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/phasetree/phasetree/internal/cli/compare"
	"github.com/phasetree/phasetree/internal/cli/explain"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

// The incidents of docs/on-call.md. Each must be told by one command or one
// panel, with its true cause and its size.

const recording = "record.jsonl"

// watch is what someone on call has: a recording, and Prometheus.
type watch struct {
	*lab
	prometheus testbed.Prometheus
}

func inWatchedLab(t *testing.T, heading string, test func(watch, section)) {
	t.Helper()
	testbed.Tool(t, "prometheus3") // The lab has no network to install it from.
	inLab(t, "vllm", func(l *lab) {
		page := l.section(heading)
		args := []string{"--config", testbed.Path(t, "config", "jaeger.yaml"), "--config", testbed.Path(t, "config", "extra", "record.yaml"),
			"--feature-gates=confmap.enableMergeAppendOption", "--set=connectors::phase_metrics::interval=1s"}
		if yaml := page.block("yaml"); yaml != "" {
			args = append(args, "--config", testbed.WriteFile(t, "page.yaml", yaml))
		}
		l.started = append(l.started, testbed.StartCollector(t, []string{"PHASETREE_RECORD=" + recording}, args...))
		test(watch{l, testbed.StartPrometheus(t,
			`scrape_configs: [{job_name: phasetree, scrape_interval: 1s, honor_labels: true, static_configs: [{targets: ["`+collectorPage+`"]}]}]`)}, page)
	})
}

// incident is a load that has been played, and has reached the recording and Prometheus.
type incident struct {
	watch
	from, to time.Time
	calls    []sent
}

func (w watch) play(name string, to api, calls ...call) incident {
	w.t.Log("INCIDENT " + name)
	from := time.Now()
	answered := w.send(to, calls...)
	// For the SDK's export (5 s), the processor's wait for causes (10 s), and an export and a scrape of metrics.
	time.Sleep(19 * time.Second)
	return incident{w, from, time.Now(), answered}
}

// run logs what a command prints, and reads its JSON.
func (w watch) run(result any, args ...string) {
	program := testbed.Path(w.t, "bin", "phasetree")
	w.t.Logf("$ phasetree %s\n%s", strings.Join(args, " "), testbed.Run(w.t, nil, program, args...))
	require.NoError(w.t, json.Unmarshal([]byte(testbed.Run(w.t, nil, program, append(args, "--json")...)), result))
}

func (i incident) explain(flags ...string) (report explain.Report) {
	i.run(&report, append([]string{"explain", recording, "--since", i.from.Format(time.RFC3339Nano), "--slowest", "1"}, flags...)...)
	return report
}

// panel is the dashboard's first query of a panel over the incident, by the values of some labels.
func (i incident) panel(title string, labels ...prom.LabelName) map[string]float64 {
	type panel struct {
		Title   string
		Targets []struct{ Expr string }
	}
	var board struct{ Panels []panel }
	text, err := os.ReadFile(testbed.Path(i.t, "dashboards", "phasetree.json"))
	require.NoError(i.t, err)
	require.NoError(i.t, json.Unmarshal(text, &board))
	at := slices.IndexFunc(board.Panels, func(p panel) bool { return p.Title == title })
	require.NotEqual(i.t, -1, at, title)
	// From a scrape before the load.
	window := prom.Duration(i.to.Sub(i.from).Truncate(time.Second) + 3*time.Second).String()
	result, err := i.prometheus.Query(i.t.Context(), strings.NewReplacer("$__rate_interval", window, "$__range", window,
		"$cluster", ".*", "$namespace", ".*", "$engine", ".*", "$model", ".*", "$pod", ".*").Replace(board.Panels[at].Targets[0].Expr), i.to)
	require.NoError(i.t, err)
	values := map[string]float64{}
	for _, sample := range result {
		var key []string
		for _, label := range labels {
			key = append(key, string(sample.Metric[label]))
		}
		values[strings.Join(key, " ")] = float64(sample.Value)
	}
	i.t.Logf("panel %q: %v", title, values)
	return values
}

// seconds adds up the true time between two events of each request.
func seconds(requests []request, from, to string) (sum float64) {
	for _, r := range requests {
		sum += r.truth.between(from, to).Seconds()
	}
	return sum
}

func median(requests []request, from, to string) float64 {
	slices.SortFunc(requests, func(a, b request) int { return cmp.Compare(a.truth.between(from, to), b.truth.between(from, to)) })
	return requests[len(requests)/2].truth.between(from, to).Seconds()
}

// near logs a figure beside the truth, and checks it.
func (w watch) near(what string, truth, told, share float64) {
	w.t.Helper()
	w.t.Logf("%s: true %.3f, told %.3f", what, truth, told)
	assert.InEpsilon(w.t, truth, told, share, what)
}

func topCause(t *testing.T, report explain.Report) explain.Loss {
	t.Helper()
	if !assert.NotEmpty(t, report.Causes) {
		return explain.Loss{}
	}
	return report.Causes[0]
}

func each(calls []call, change func(*call)) []call {
	for i := range calls {
		change(&calls[i])
	}
	return calls
}

func TestIncidents(t *testing.T) {
	inWatchedLab(t, "Turn it on", func(w watch, page section) {
		// Eight slots, and a cache of 8,192 tokens.
		w.start(vllmAddress, page.command("vllm serve")+" --num-gpu-blocks-override 512 --max-model-len 4096")
		w.await("http://"+vllmAddress+"/health", "")
		const answer = 50
		chats := every(333*time.Millisecond, 50, 100, answer)
		w.play("none: a warm-up", chat(vllmAddress), chats[:2]...)
		usual := w.play("none: the usual load", chat(vllmAddress), chats...)
		for _, loss := range usual.explain().Causes {
			assert.Equal(t, "slow_server", loss.Cause, "only a busy machine can slow the usual load")
		}
		perToken := median(w.requests(usual.calls, vllmAddress, "decode_forward"), "first_token", "last_token") / (answer - 1)

		w.overload()
		w.hugePrompts(perToken)
		w.fullCache()
		w.clientsLeave()
		w.slowerDeploy(chats)
	})
}

func (w watch) overload() {
	i := w.play("overload", chat(vllmAddress), every(90*time.Millisecond, 90, 100, 60)...)
	queued := seconds(w.requests(i.calls, vllmAddress, "decode_forward"), "queued", "scheduled")
	top := topCause(w.t, i.explain("--slo", "ttft=500ms,tpot=50ms"))
	assert.Equal(w.t, "slots_full", top.Cause)
	w.near("seconds in the queue", queued, top.Seconds, 0.15)
	w.near("on the dashboard", queued, i.panel("What cost us the most time?", "phasetree_phase", "phasetree_cause")["queue slots_full"], 0.25)
}

func (w watch) hugePrompts(perToken float64) {
	const answer = 60
	chats := each(every(400*time.Millisecond, 30, 100, answer), func(c *call) { c.tenant = "acme" })
	huge := each(every(1100*time.Millisecond, 11, 0, 4), func(c *call) { c.tenant, c.prompt = "initech", 3500 })
	i := w.play("huge prompts", chat(vllmAddress), slices.Concat(chats, huge)...)
	stalled := seconds(w.requests(i.calls[:len(chats)], vllmAddress, "decode_forward"), "first_token", "last_token") - perToken*float64(len(chats)*(answer-1))
	report := i.explain("--by", "tenant", "--slo", "ttft=500ms,tpot=20ms")
	top, harm := topCause(w.t, report), map[string]float64{}
	assert.Equal(w.t, "other_prefills", top.Cause)
	for _, party := range report.By.Values {
		harm[party.Value] = party.Harm
	}
	assert.Greater(w.t, harm["initech"], 10*harm["acme"])
	w.near("seconds that decodes stalled", stalled, top.Phases["decode"], 0.3)
}

func (w watch) fullCache() {
	const answer = 500
	i := w.play("a full KV cache", chat(vllmAddress), each(every(200*time.Millisecond, 8, 0, answer), func(c *call) { c.prompt = 900 })...)
	// The oldest request is never preempted, so the others would have taken as long as it did.
	requests := w.requests(i.calls, vllmAddress, "decode_forward")
	var setAside time.Duration
	for _, r := range requests {
		setAside = max(setAside, r.truth.between("first_token", "last_token")-requests[0].truth.between("first_token", "last_token"))
	}
	report := i.explain()
	assert.Equal(w.t, "preempted", topCause(w.t, report).Cause)
	if causes := report.Slowest[0].Causes; assert.NotEmpty(w.t, causes) {
		w.near("seconds that the slowest was set aside", setAside.Seconds(), causes[0].Seconds, 0.25)
	}
}

func (w watch) clientsLeave() {
	const prompt = 150
	i := w.play("clients time out", chat(vllmAddress), each(every(70*time.Millisecond, 200, 0, 60), func(c *call) { c.prompt, c.timeout = prompt, 1500*time.Millisecond })...)
	abandoned := len(slices.DeleteFunc(slices.Clone(i.calls), func(s sent) bool { return !s.abandoned }))
	report := i.explain()
	finished := report.Requests
	if assert.Len(w.t, report.Counted, 1) {
		w.near("abandoned", float64(abandoned), float64(report.Counted[0].Outcomes[explain.Abandoned]), 0.1)
	}
	w.near("share abandoned", float64(abandoned)/float64(abandoned+finished), i.panel("Share of requests abandoned")[""], 0.1)
	w.near("prompt tokens", prompt, i.panel("Prompt tokens per request")[""], 0.15)
}

func (w watch) slowerDeploy(chats []call) {
	before := w.play("none: before a deploy", chat(vllmAddress), chats...)
	w.slowSteps(1.3)
	after := w.play("a slower deploy", chat(vllmAddress), chats...)
	decodes := func(i incident) float64 {
		return seconds(w.requests(i.calls, vllmAddress, "decode_forward"), "first_token", "last_token")
	}
	slower := decodes(after) / decodes(before)

	var report compare.Report
	w.run(&report, "compare", recording, "--since", before.from.Format(time.RFC3339Nano), "--at", after.from.Format(time.RFC3339Nano))
	require.Len(w.t, report.Groups, 1)
	measures := report.Groups[0].Measures
	tpot := measures[slices.IndexFunc(measures, func(r compare.Row) bool { return r.Measure == "tpot" })]
	require.NotNil(w.t, tpot.Change)
	w.near("slowdown of a token at like load", 1.3, 1+tpot.Change.Value, 0.05/1.3)

	const p95 = "Time in each phase, p95 of traced requests"
	w.near("slowdown of decodes on the dashboard", slower, after.panel(p95, "phasetree_phase")["decode"]/before.panel(p95, "phasetree_phase")["decode"], 0.1/slower)
}

func TestIncidentOfASlowLink(t *testing.T) {
	inWatchedLab(t, "Prefill and decode servers", func(w watch, page section) {
		w.slowLink(25) // From the start, so that nothing is learned of a usual transfer.
		w.start("prefill-0", page.command("kv_producer"))
		w.start("decode-0", page.command("kv_consumer"))
		w.await("http://localhost:8100/health", "")
		w.await("http://localhost:8200/health", "")
		w.start("router", page.command("vllm-router"))
		w.await("http://localhost:8000/health", "")
		w.play("none: the first pull, which includes a handshake", chat("localhost:8000"), call{prompt: 100, output: 2})

		i := w.play("a slow KV link", chat("localhost:8000"), every(333*time.Millisecond, 45, 300, 40)...)
		legs := w.requests(i.calls, "decode-0", "decode_forward")
		report := i.explain("--slo", "ttft=500ms")
		require.Len(t, report.Pairs, 1)
		require.NotEmpty(t, report.SLO.Misses)
		assert.Equal(t, "kv_transfer", report.SLO.Misses[0].Phase)
		phases := report.Pairs[0].Phases
		transfer := slices.IndexFunc(phases, func(p explain.PhaseGroup) bool { return p.Phase == "kv_transfer" })
		require.NotEqual(t, -1, transfer)
		w.near("median seconds of a transfer", median(legs, "kv_sent", "kv_seen"), phases[transfer].P50, 0.15)
	})
}
