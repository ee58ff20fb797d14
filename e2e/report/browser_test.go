//go:build e2e

package report

import (
	"bytes"
	"context"
	"fmt"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/phasetree/phasetree/internal/testing/testbed"
)

// tab is a report, open in Chromium.
type tab struct {
	t   *testing.T
	ctx context.Context

	mu sync.Mutex
	// faults are the page's exceptions, its breaches of its policy, and its requests for anything but itself.
	faults []string
}

// explain writes a report and gives its path.
func explain(t *testing.T, args ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "report.html")
	testbed.Run(t, nil, testbed.Path(t, "bin", "phasetree"), append([]string{"explain", "--html", path}, args...)...)
	return path
}

// open shows a report. The test fails at its end if the page had any fault.
func open(t *testing.T, path string) *tab {
	t.Helper()
	options := slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(testbed.Tool(t, "chromium")), chromedp.DisableGPU, chromedp.StartTimeout(testbed.Patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	})
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), 2*testbed.Patience)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)

	p, url := &tab{t: t}, "file://"+path
	p.ctx, cancel = chromedp.NewContext(ctx, chromedp.WithListener(func(event any) {
		p.mu.Lock()
		defer p.mu.Unlock()
		switch e := event.(type) {
		case *runtime.EventExceptionThrown:
			p.faults = append(p.faults, e.ExceptionDetails.Text+" "+e.ExceptionDetails.Exception.Description)
		case *log.EventEntryAdded:
			if e.Entry.Level == log.EntryLevelError {
				p.faults = append(p.faults, e.Entry.Text)
			}
		case *network.EventRequestWillBeSent:
			// Chromium loads its filter for colour blindness from a data URL.
			if e.Request.URL != url && !strings.HasPrefix(e.Request.URL, "data:") {
				p.faults = append(p.faults, "a request for "+e.Request.URL)
			}
		}
	}))
	t.Cleanup(cancel)
	t.Cleanup(func() { assert.Empty(t, p.takeFaults()) })
	p.do(chromedp.EmulateViewport(1400, 1640), chromedp.Navigate(url))
	for evaluate[bool](p, `!!document.querySelector("#loading")`) {
		require.Empty(t, p.takeFaults())
		p.do()
	}
	return p
}

func (p *tab) takeFaults() (faults []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	faults, p.faults = p.faults, nil
	return faults
}

// do acts, and waits until the page has drawn the result.
func (p *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	require.NoError(p.t, chromedp.Do(p.ctx, steps...))
	evaluate[bool](p, "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(() => done(true))))")
}

func evaluate[T any](p *tab, format string, args ...any) T {
	p.t.Helper()
	value, err := chromedp.Run(p.ctx, chromedp.Evaluate[T](fmt.Sprintf(format, args...), chromedp.EvalAwaitPromise))
	require.NoError(p.t, err)
	return value
}

// text is what a reader sees in the first element that matches.
func (p *tab) text(selector string) string {
	p.t.Helper()
	return evaluate[string](p, "document.querySelector(%q).innerText", selector)
}

// box scrolls to an element and gives its place in the window.
func (p *tab) box(selector string) image.Rectangle {
	p.t.Helper()
	r := evaluate[[4]int](p, `(e => { e.scrollIntoView({block: "nearest"}); const r = e.getBoundingClientRect();
		return [r.left, r.top, r.right, r.bottom].map(Math.round) })(document.querySelector(%q))`, selector)
	return image.Rect(r[0], r[1], r[2], r[3])
}

func (p *tab) click(at image.Point) {
	p.t.Helper()
	x, y := float64(at.X), float64(at.Y)
	p.do(chromedp.MouseEvent(chromedp.MouseMoved, x, y), chromedp.MouseClickXY(x, y))
}

func (p *tab) clickOn(selector string) {
	p.t.Helper()
	area := p.box(selector)
	p.click(area.Min.Add(area.Size().Div(2)))
}

func (p *tab) drag(from, to image.Point) {
	p.t.Helper()
	event := func(kind input.DispatchMouseEventType, at image.Point) chromedp.Action[chromedp.Void] {
		return chromedp.MouseEvent(kind, float64(at.X), float64(at.Y), chromedp.ButtonLeft, chromedp.ClickCount(1))
	}
	p.do(chromedp.MouseEvent(chromedp.MouseMoved, float64(from.X), float64(from.Y)),
		event(chromedp.MousePressed, from), event(chromedp.MouseMoved, to), event(chromedp.MouseReleased, to))
}

// look sets the reader's theme and eyesight.
func (p *tab) look(scheme string, vision emulation.SetEmulatedVisionDeficiencyType) {
	p.t.Helper()
	_, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia,
		emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
	require.NoError(p.t, err)
	_, err = chromedp.Call(p.ctx, emulation.SetEmulatedVisionDeficiency, emulation.SetEmulatedVisionDeficiencyParams{Type: vision})
	require.NoError(p.t, err)
	p.do()
}

// screenshot gives the window's picture, and leaves it in bin/screenshots for a person to look at.
func (p *tab) screenshot(name string) image.Image {
	p.t.Helper()
	data, err := chromedp.Run(p.ctx, chromedp.CaptureScreenshot())
	require.NoError(p.t, err)
	dir := testbed.Path(p.t, "bin", "screenshots")
	require.NoError(p.t, os.MkdirAll(dir, 0o755))
	require.NoError(p.t, os.WriteFile(filepath.Join(dir, strings.TrimPrefix(p.t.Name(), "TestReport")+"-"+name+".png"), data, 0o644))
	picture, err := png.Decode(bytes.NewReader(data))
	require.NoError(p.t, err)
	return picture
}
