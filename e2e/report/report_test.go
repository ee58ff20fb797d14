//go:build e2e

package report

import (
	"bytes"
	"fmt"
	"image"
	"image/color"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/performance"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/testing/testbed"
	"github.com/phasetree/phasetree/internal/testing/workload"
)

const (
	hugePromptsCapture = "vllm/causes/noisy.traces.jsonl.gz"

	timeline = "#servers .u-over"
	chosen   = "#request .id"

	fullVision = emulation.SetEmulatedVisionDeficiencyTypeNone
	noColour   = emulation.SetEmulatedVisionDeficiencyTypeAchromatopsia
)

// hugePrompts is a real vLLM server on which a few huge prompts stall the rest.
func hugePrompts(t *testing.T) string {
	t.Helper()
	return explain(t, "--slo", "ttft=500ms,tpot=50ms", testbed.Capture(t, hugePromptsCapture))
}

// shown is the length of the time in view.
func (p *tab) shown() time.Duration {
	p.t.Helper()
	length, _, _ := strings.Cut(p.text("#range"), " from ")
	d, err := time.ParseDuration(strings.ReplaceAll(length, " ", ""))
	require.NoError(p.t, err)
	return d
}

func (p *tab) press(keys string, options ...chromedp.KeyOption) {
	p.t.Helper()
	p.do(chromedp.KeyEvent(keys, options...))
}

// tabTo presses Tab until the focus is on an element that matches.
func (p *tab) tabTo(selector string) {
	p.t.Helper()
	for range 100 {
		p.press(kb.Tab)
		if evaluate[bool](p, "document.activeElement.matches(%q)", selector) {
			return
		}
	}
	require.Fail(p.t, "the Tab key does not reach "+selector)
}

// color is one of the theme in use.
func (p *tab) color(name string) color.RGBA {
	p.t.Helper()
	c := evaluate[[4]uint8](p, `(pen => { pen.fillStyle = getComputedStyle(document.body).getPropertyValue("--%s");
		pen.fillRect(0, 0, 1, 1); return [...pen.getImageData(0, 0, 1, 1).data] })(new OffscreenCanvas(1, 1).getContext("2d"))`, name)
	return color.RGBA{c[0], c[1], c[2], c[3]}
}

// longestRun finds the middle and length of the longest level line of one colour.
func longestRun(picture image.Image, within image.Rectangle, c color.RGBA) (middle image.Point, length int) {
	for y := within.Min.Y; y < within.Max.Y; y++ {
		run := 0
		for x := within.Min.X; x < within.Max.X; x++ {
			if run++; color.RGBAModel.Convert(picture.At(x, y)) != c {
				run = 0
			}
			if run > length {
				middle, length = image.Pt(x-run/2, y), run
			}
		}
	}
	return middle, length
}

func TestReportLeadsFromAVictimToItsCulprit(t *testing.T) {
	p := open(t, hugePrompts(t))
	assert.Contains(t, p.text("#findings"), "prefill")
	assert.Contains(t, p.text("#attainment"), "%")

	// The page opens on a victim.
	victim := p.text(chosen)
	p.clickOn("#request .cause button")
	assert.NotEqual(t, victim, p.text(chosen))
	assert.Regexp(t, `Tokens\s+\d+,\d{3} in`, p.text("#request"))

	// The longest prefill that is drawn is a huge prompt's, and the marks of a stall lie on its victims.
	area := p.box(timeline)
	picture := p.screenshot("timeline")
	prefill, _ := longestRun(picture, area, p.color("prefill"))
	p.click(prefill.Add(image.Pt(0, 2)))
	assert.Regexp(t, `Tokens\s+\d\d,\d{3} in`, p.text("#request"))
	assert.Contains(t, p.text("#request"), "Its prefill stalled")

	stalled, length := longestRun(p.screenshot("culprit"), image.Rect(prefill.X-10, area.Min.Y, prefill.X+10, prefill.Y-6), p.color("ink"))
	require.Positive(t, length)
	p.click(stalled)
	assert.Contains(t, p.text("#request"), "Show the culprit")
}

func TestReportZoomsByMouse(t *testing.T) {
	p := open(t, hugePrompts(t))
	whole, first, area := p.shown(), p.text(chosen), p.box(timeline)
	latency := func() string { return evaluate[string](p, `document.querySelector("#latency canvas").toDataURL()`) }
	before := latency()

	from := area.Min.Add(image.Pt(area.Dx()/4, area.Dy()-5))
	p.drag(from, from.Add(image.Pt(area.Dx()/4, 0)))
	assert.InEpsilon(t, whole/4, p.shown(), 0.02)
	assert.NotEqual(t, before, latency(), "all charts zoom together")
	assert.Equal(t, first, p.text(chosen), "a drag is no click")
	p.screenshot("zoomed")

	p.clickOn("#reset")
	assert.Equal(t, whole, p.shown())
}

func TestReportWorksByKeyboard(t *testing.T) {
	p := open(t, hugePrompts(t))
	whole, first := p.shown(), p.text(chosen)

	p.tabTo("#servers .chart")
	p.press("++")
	assert.InEpsilon(t, whole/4, p.shown(), 0.02)
	before := p.text("#range")
	p.press(kb.ArrowLeft, chromedp.KeyModifiers(chromedp.ModifierShift))
	assert.NotEqual(t, before, p.text("#range"))
	p.press("0")
	assert.Equal(t, whole, p.shown())

	p.press(kb.ArrowRight)
	next := p.text(chosen)
	assert.NotEqual(t, first, next)
	p.press(kb.ArrowLeft)
	assert.Equal(t, first, p.text(chosen))

	p.tabTo("#request .cause button")
	p.press(kb.Enter)
	assert.NotEqual(t, first, p.text(chosen))
	assert.Equal(t, "request", evaluate[string](p, "document.activeElement.id"), "the focus is not lost with the button")

	p.tabTo("#search")
	p.press(next + kb.Enter)
	assert.Equal(t, next, p.text(chosen))
	assert.Less(t, p.shown(), whole)
}

// contrast is WCAG's ratio, which rests on lightness alone.
func contrast(a, b color.RGBA) float64 {
	luminance := func(c color.RGBA) float64 {
		linear := func(v uint8) float64 { return math.Pow((float64(v)/255+0.055)/1.055, 2.4) }
		return 0.2126*linear(c.R) + 0.7152*linear(c.G) + 0.0722*linear(c.B) + 0.05
	}
	return max(luminance(a), luminance(b)) / min(luminance(a), luminance(b))
}

func TestReportIsLegibleInLightAndDark(t *testing.T) {
	p := open(t, hugePrompts(t))
	papers := map[color.RGBA]bool{}
	for _, scheme := range []string{"light", "dark"} {
		p.look(scheme, fullVision)
		papers[p.color("paper")] = true
		for _, text := range []string{"ink", "muted", "link", "bad"} {
			assert.Greater(t, contrast(p.color(text), p.color("card")), 4.5, "%s in %s", text, scheme)
		}
		for _, mark := range []string{"wait", "prefill", "transfer", "decode", "dot"} {
			assert.Greater(t, contrast(p.color(mark), p.color("paper")), 3.0, "%s in %s", mark, scheme)
		}
		assert.Greater(t, contrast(p.color("prefill"), p.color("decode")), 1.5, scheme)
		assert.Greater(t, contrast(p.color("ink"), p.color("decode")), 3.0, scheme)

		area := p.box(timeline)
		_, length := longestRun(p.screenshot(scheme), area, p.color("decode"))
		assert.Greater(t, length, 20, "the charts take the colours of the %s theme", scheme)
		p.look(scheme, noColour)
		p.screenshot(scheme + "-grey")
	}
	assert.Len(t, papers, 2)

	p.look("light", fullVision)
	p.do(chromedp.EmulateViewport(400, 1500))
	p.screenshot("narrow")
	assert.LessOrEqual(t, evaluate[int](p, "document.documentElement.scrollWidth"), 400)
}

func TestReportDrawsTwoLegsAsOneRequest(t *testing.T) {
	p := open(t, explain(t, testbed.Capture(t, "vllm/0.36/pd.otlp.jsonl")))
	assert.Equal(t, 2, evaluate[int](p, `document.querySelectorAll("#servers canvas").length`))
	assert.Equal(t, 2, evaluate[int](p, `document.querySelectorAll("#request .leg").length`))
	assert.Regexp(t, `(?s)prefill.*transfer\s+~\d.*decode`, p.text(".waterfall"))
	assert.Contains(t, evaluate[string](p, `getComputedStyle(document.querySelector(".waterfall .estimated")).backgroundImage`), "gradient")
	p.screenshot("page")
}

func record(t *testing.T, batches []ptrace.Traces) string {
	t.Helper()
	var lines bytes.Buffer
	for _, batch := range batches {
		line, err := new(ptrace.JSONMarshaler).MarshalTraces(batch)
		require.NoError(t, err)
		lines.Write(append(line, '\n'))
	}
	return testbed.WriteFile(t, "traces.jsonl", lines.String())
}

func TestReportKeepsNamesAsText(t *testing.T) {
	const name = `"'></script></title><img src=x><b id=markup>&amp;`
	batches := workload.Spec{Engine: "vllm", Requests: 3, Tokens: 10}.Batches(10)
	for _, span := range testbed.Spans(batches...) {
		span.Resource.Resource().Attributes().PutStr("service.instance.id", name)
		for _, key := range []string{"gen_ai.request.id", "gen_ai.request.model", "tenant"} {
			span.Attributes().PutStr(key, name)
		}
	}
	p := open(t, explain(t, "--by", "tenant", record(t, batches)))
	assert.Equal(t, name, p.text(chosen))
	assert.Equal(t, 4, strings.Count(p.text("#request"), name), "as its id, group, server and model")
	assert.Contains(t, p.text("#servers summary"), name)
	assert.Contains(t, p.text("#groups"), name)
	assert.Zero(t, evaluate[int](p, `document.querySelectorAll("img, #markup").length`))
}

func TestReportCannotSendAnything(t *testing.T) {
	var reached atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Store(true) }))
	defer server.Close()
	p := open(t, hugePrompts(t))
	require.Empty(t, p.takeFaults())

	assert.False(t, evaluate[bool](p, `fetch(%q, {mode: "no-cors"}).then(() => true, () => false)`, server.URL))
	p.do()
	assert.False(t, reached.Load())
	assert.Contains(t, strings.Join(p.takeFaults(), "\n"), "Content Security Policy")
}

func TestReportStaysSmoothWith100000Requests(t *testing.T) {
	const requests = 100_000
	path := explain(t, "--slo", "ttft=500ms,tpot=50ms", record(t, repeated(t, requests)))
	file, err := os.Stat(path)
	require.NoError(t, err)
	assert.Less(t, file.Size(), int64(15<<20), "small enough to mail")

	p := open(t, path)
	assert.Regexp(t, `100,\d{3} requests`, p.text("header"))
	assert.Contains(t, p.text("#servers details"), "Zoom in")
	p.screenshot("all")

	// The page's own processor time, so that a busy machine is not taken for a slow page.
	_, err = chromedp.Call(p.ctx, performance.Enable, performance.EnableParams{TimeDomain: "threadTicks"})
	require.NoError(t, err)
	worked := func() time.Duration {
		result, err := chromedp.Call(p.ctx, performance.GetMetrics, cdp.Empty{})
		require.NoError(t, err)
		i := slices.IndexFunc(result.Metrics, func(m *performance.Metric) bool { return m.Name == "TaskDuration" })
		return time.Duration(result.Metrics[i].Value * float64(time.Second)).Round(time.Millisecond)
	}
	var zooms []time.Duration
	for _, button := range append([]string{"#reset"}, slices.Repeat([]string{"#zoom-in"}, 9)...) {
		before := worked()
		p.clickOn(button)
		zooms = append(zooms, worked()-before)
	}
	t.Logf("%.1f MiB; from the whole recording down, each zoom took %v", float64(file.Size())/(1<<20), zooms)
	assert.Positive(t, slices.Min(zooms))
	assert.Less(t, slices.Max(zooms), 250*time.Millisecond)

	assert.NotContains(t, p.text("#servers details"), "Zoom in")
	area, before := p.box(timeline), p.text(chosen)
	prefill, _ := longestRun(p.screenshot("zoomed"), area, p.color("prefill"))
	p.click(prefill.Add(image.Pt(0, 2)))
	assert.NotEqual(t, before, p.text(chosen))
}

// repeated plays the recording of huge prompts again each minute, on two servers, with new ids,
// until there are enough requests.
func repeated(t *testing.T, requests int) (batches []ptrace.Traces) {
	t.Helper()
	source, random := testbed.Batches(t, hugePromptsCapture), rand.NewChaCha8([32]byte{})
	for round := 0; requests > 0; round++ {
		for _, original := range source {
			batch := ptrace.NewTraces()
			original.CopyTo(batch)
			for _, span := range testbed.Spans(batch) {
				var trace pcommon.TraceID
				_, _ = random.Read(trace[:]) // It never fails.
				span.SetTraceID(trace)
				span.Attributes().PutStr("gen_ai.request.id", "chatcmpl-"+trace.String()[:16])
				span.Resource.Resource().Attributes().PutStr("service.instance.id", fmt.Sprint("vllm-", round%2))
				later := pcommon.Timestamp(time.Duration(round/2) * time.Minute)
				span.SetStartTimestamp(span.StartTimestamp() + later)
				span.SetEndTimestamp(span.EndTimestamp() + later)
				requests--
			}
			batches = append(batches, batch)
		}
	}
	return batches
}
