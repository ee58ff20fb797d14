package scrape

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/engine/all"
	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/scrape/mapping"
	"github.com/phasetree/phasetree/internal/scrape/page"
	"github.com/phasetree/phasetree/internal/server/target"
)

const (
	// askEvery is how often a server whose page names no model is asked for it.
	askEvery = time.Minute
	// guessTimeout bounds a request that only one engine would understand, to a
	// server that may be another.
	guessTimeout = time.Second
)

// Reader reads one target's page, time and again.
type Reader struct {
	// Page is the last one read. After a failure only its layout is of use.
	Page page.Page
	// Plan fits Page. It is a new pointer only if something in it may have changed.
	Plan *mapping.Plan
	// Omitted is how many series are left out of Page, for want of room beside
	// the other targets' pages. Our metrics need none of them.
	Omitted int

	client *Client
	target target.Target
	// urls are the places where the page may be, the one that last worked first.
	urls []*url.URL
	// fetchers are those of the engines that the server may be.
	fetchers map[*engine.Engine]engine.Fetcher
	// known says that the last read worked, so that the server is still the same.
	known bool
	claim claim
	// weight is that of the page with nothing omitted.
	weight  int
	planned *page.Layout
	model   string // as the server gave it when asked
	askedAt time.Time
	// work is the output tokens at the last read. They fall at a restart, which may bring another model.
	work float64
}

// NewReader makes no request yet. Close it if its client lives on.
func NewReader(client *Client, t target.Target) *Reader {
	r := &Reader{
		client: client, target: t, urls: candidates(&t), claim: claim{budget: &client.budget},
		Plan: mapping.NewPlan(new(page.Layout), &t), fetchers: map[*engine.Engine]engine.Fetcher{},
	}
	for _, e := range all.All {
		if e.Metrics != nil && e.Metrics.NewFetcher != nil && cmp.Or(t.Engine, e) == e && (t.URL.Path == "" || strings.HasSuffix(t.URL.Path, usualPath)) {
			r.fetchers[e] = e.Metrics.NewFetcher()
		}
	}
	return r
}

// Close leaves the page's room to other targets.
func (r *Reader) Close() { r.claim.resize(0, false) }

const usualPath = "/metrics"

func candidates(t *target.Target) []*url.URL {
	if t.URL.Path != "" {
		return []*url.URL{new(t.URL)}
	}
	paths := []string{usualPath}
	for _, e := range slices.Concat([]*engine.Engine{t.Engine}, all.All) {
		if e != nil && e.Metrics != nil {
			paths = append(paths, slices.DeleteFunc(slices.Clone(e.Metrics.Paths), func(path string) bool { return slices.Contains(paths, path) })...)
		}
	}
	urls := make([]*url.URL, len(paths))
	for i, path := range paths {
		urls[i] = new(t.URL)
		urls[i].Path = path
	}
	return urls
}

// URL is where the page was last found, or else is looked for first.
func (r *Reader) URL() *url.URL { return r.urls[0] }

// Read fetches the page, and renews the plan if it must.
func (r *Reader) Read(ctx context.Context) *Failure {
	failure := r.fetch(ctx)
	r.known = failure == nil
	if failure != nil {
		r.askedAt = time.Time{}
		return failure
	}
	if e := r.Plan.Recognized; e != nil && e.Metrics.Model != nil && r.target.Model == "" && len(r.Plan.Models) == 0 {
		r.askForModel(ctx, e.Metrics.Model)
	}
	return nil
}

// fetch lets an engine that minds a plain GET go first, unless the server is known to be another.
func (r *Reader) fetch(ctx context.Context) *Failure {
	for e, fetcher := range r.fetchers {
		if r.known && r.Plan.Recognized != e && len(r.Page.Families) > 0 {
			continue
		}
		guess := r.Plan.Engine != e
		body, err := fetcher.Fetch(func(path string, query url.Values) ([]byte, error) {
			if !guess {
				return r.get(ctx, path, query)
			}
			guess = false
			timed, cancel := context.WithTimeout(ctx, guessTimeout)
			defer cancel()
			return r.get(timed, path, query)
		}, r.URL().Query())
		if failure, ok := errors.AsType[*Failure](err); ok {
			return failure
		}
		switch {
		case err != nil:
			return &Failure{NoPage, err}
		case len(body) > r.client.maxBytes:
			return &Failure{TooLarge, fmt.Errorf("the pages are over %d bytes together", r.client.maxBytes)}
		case body != nil:
			return r.parse(nil, body)
		}
	}
	return r.find(ctx)
}

// get is an engine.Get.
func (r *Reader) get(ctx context.Context, path string, query url.Values) ([]byte, error) {
	u, merged := r.URL().ResolveReference(&url.URL{Path: path}), r.URL().Query()
	maps.Copy(merged, query)
	u.RawQuery = merged.Encode()
	var reply []byte
	if failure := r.client.Get(ctx, u, func(_ http.Header, body []byte) *Failure {
		reply = append([]byte{}, body...)
		return nil
	}); failure != nil {
		return nil, failure.at(u)
	}
	return reply, nil
}

func (r *Reader) find(ctx context.Context) *Failure {
	var first *Failure
	for i, u := range r.urls {
		failure := r.client.Get(ctx, u, r.parse)
		if failure == nil {
			r.urls[0], r.urls[i] = u, r.urls[0]
			return nil
		}
		failure = failure.at(u)
		if failure.Reason != NoPage && failure.Reason != Malformed {
			// If a later path gets no answer, the first path's answer is the better clue.
			if first == nil || first.Reason == NoPage && failure.Answered() {
				return failure
			}
			break
		}
		first = cmp.Or(first, failure)
	}
	return first
}

func (r *Reader) parse(header http.Header, body []byte) *Failure {
	if len(body) >= bigPage {
		r.client.parsing.Lock()
		defer r.client.parsing.Unlock()
	}
	if r.Omitted > 0 && r.claim.resize(r.weight, false) {
		r.Page, r.Omitted = page.Page{}, 0 // there is room now
	}
	contentType := header.Get("Content-Type")
	if err := r.Page.Read(body, strings.HasPrefix(contentType, "application/openmetrics-text"), r.client.maxSeries); err != nil {
		if format := otherFormat(contentType, body); format != "" {
			return &Failure{NoPage, fmt.Errorf("the reply is %s, not a Prometheus page", format)}
		}
		return pageFailure(err, r.client.maxSeries)
	}
	if r.Page.Layout == r.planned {
		return nil
	}
	previous := r.Plan
	r.replan()
	if !r.fit() {
		r.Page, r.Plan, r.planned, r.Omitted = page.Page{}, previous, nil, 0
		return &Failure{TooLarge, fmt.Errorf("the targets' large pages have over %d series together", 2*r.client.maxSeries)}
	}
	return nil
}

// fit makes room for a new layout. If there is too little, it omits the
// heaviest of the families that our metrics do not need.
func (r *Reader) fit() bool {
	families, weights, needed := r.Page.Families, map[*page.Family]int{}, 0
	r.weight, r.Omitted = 0, 0
	for _, f := range families {
		weights[f] = f.Weight()
		r.weight += weights[f]
		if r.Plan.Needs(f) {
			needed += weights[f]
		}
	}
	if r.claim.resize(r.weight, false) {
		return true
	}
	if !r.claim.resize(needed, true) {
		return false
	}
	var kept []*page.Family
	for _, f := range slices.SortedStableFunc(slices.Values(families), func(a, b *page.Family) int { return weights[a] - weights[b] }) {
		switch {
		case r.Plan.Needs(f):
			kept = append(kept, f)
		case needed+weights[f] <= ownWeight:
			kept, needed = append(kept, f), needed+weights[f]
		default:
			r.Omitted += len(f.Series)
		}
	}
	r.Page.Layout = r.Page.With(kept)
	r.replan()
	return true
}

func (r *Reader) replan() {
	t := r.target
	if len(r.Page.Families) == 0 {
		// Some engines show nothing between a restart and their first request.
		t.Engine = r.Plan.Engine
	}
	plan := mapping.NewPlan(r.Page.Layout, &t)
	if e := plan.Recognized; e == nil || e != r.Plan.Recognized {
		r.model, r.askedAt = "", time.Time{}
	}
	if r.model != "" {
		t.Model = r.model
		plan = mapping.NewPlan(r.Page.Layout, &t)
	}
	r.Plan, r.planned = plan, r.Page.Layout
}

func (r *Reader) askForModel(ctx context.Context, query *engine.ModelQuery) {
	work, _ := r.Plan.Value(metric.TokensOutput, &r.Page)
	restarted := work < r.work
	r.work = work
	if !restarted && time.Since(r.askedAt) < askEvery {
		return
	}
	r.askedAt = time.Now()
	// The metrics are good without a model, so a failure changes nothing.
	if reply, err := r.get(ctx, query.Path, nil); err == nil {
		if model := query.Read(reply); model != r.model {
			r.model = model
			r.replan()
		}
	}
}
