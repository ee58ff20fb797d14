package scrape

import (
	"cmp"
	"context"
	"fmt"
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

// askEvery is how often a server whose page names no model is asked for it.
const askEvery = time.Minute

// Reader reads one target's page, time and again.
type Reader struct {
	// Page is the last one read. After a failure only its layout is of use.
	Page page.Page
	// Plan fits Page. It is a new pointer only if something in it may have changed.
	Plan *mapping.Plan

	client *Client
	target target.Target
	// urls are the places where the page may be, the one that last worked first.
	urls    []*url.URL
	planned *page.Layout
	model   string // as the server gave it when asked
	askedAt time.Time
	// work is the output tokens at the last read. They fall at a restart, which may bring another model.
	work float64
}

// NewReader makes no request yet.
func NewReader(client *Client, t target.Target) *Reader {
	return &Reader{client: client, target: t, urls: candidates(&t), Plan: mapping.NewPlan(new(page.Layout), &t)}
}

func candidates(t *target.Target) []*url.URL {
	if t.URL.Path != "" {
		return []*url.URL{new(t.URL)}
	}
	var paths []string
	for _, e := range slices.Concat([]*engine.Engine{t.Engine}, all.All) {
		if e != nil && e.Metrics != nil {
			if path := cmp.Or(e.Metrics.Path, "/metrics"); !slices.Contains(paths, path) {
				paths = append(paths, path)
			}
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
	if failure := r.find(ctx); failure != nil {
		r.askedAt = time.Time{}
		return failure
	}
	if r.Page.Layout != r.planned {
		r.replan()
	}
	if e := r.Plan.Recognized; e != nil && e.Metrics.Model != nil && r.target.Model == "" {
		r.askForModel(ctx, e.Metrics.Model)
	}
	return nil
}

func (r *Reader) find(ctx context.Context) *Failure {
	var first *Failure
	for i, u := range r.urls {
		failure := r.client.Get(ctx, u, r.parse)
		if failure == nil {
			r.urls[0], r.urls[i] = u, r.urls[0]
			return nil
		}
		failure.Err = fmt.Errorf("GET %s: %w", u.Path, failure.Err)
		if failure.Reason != NoPage && failure.Reason != Malformed {
			// Past the first path, silence says less than that path's answer did.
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
	contentType := header.Get("Content-Type")
	err := r.Page.Read(body, strings.HasPrefix(contentType, "application/openmetrics-text"), r.client.maxSeries)
	if err == nil {
		return nil
	}
	if format := otherFormat(contentType, body); format != "" {
		return &Failure{NoPage, fmt.Errorf("the reply is %s, not a Prometheus page", format)}
	}
	return pageFailure(err, r.client.maxSeries)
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
	if r.work = work; !restarted && time.Since(r.askedAt) < askEvery {
		return
	}
	r.askedAt = time.Now()
	u := r.URL().ResolveReference(&url.URL{Path: query.Path, RawQuery: r.URL().RawQuery})
	// The metrics are good without a model, so a failure changes nothing.
	_ = r.client.Get(ctx, u, func(_ http.Header, body []byte) *Failure {
		if model := query.Read(body); model != r.model {
			r.model = model
			r.replan()
		}
		return nil
	})
}
