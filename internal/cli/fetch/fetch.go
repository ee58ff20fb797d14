// Package fetch reads traces from a Jaeger or a Tempo.
package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"golang.org/x/sync/errgroup"

	"github.com/phasetree/phasetree/internal/base/endpoint"
	"github.com/phasetree/phasetree/internal/engine/all"
	"github.com/phasetree/phasetree/internal/view/terminal"
)

const (
	// defaultPeriod is searched when no start is given.
	defaultPeriod = time.Hour
	// maxServices keeps a Jaeger that a whole company shares from being downloaded by mistake.
	maxServices = 20
)

// Options say what to fetch, in the words of the command line.
type Options struct {
	// Since and Until may be zero.
	Since, Until time.Time
	Services     []string
	// Headers are each name=value.
	Headers []string
	Engines all.Options
}

// Source is a backend, or one trace in it.
type Source struct {
	address
	options Options
	client  *client
}

// Open checks a URL, and makes no call. No error of this package holds a key
// from the URL or a header.
func Open(url string, options Options) (*Source, error) {
	a, err := parseAddress(url)
	if err != nil {
		return nil, err
	}
	headers, err := endpoint.ParseHeaders(options.Headers)
	if err != nil {
		return nil, err
	}
	if a.organisation != "" {
		headers.Set("X-Grafana-Org-Id", a.organisation)
	}
	if len(options.Services) == 0 && a.service != "" {
		options.Services = []string{a.service}
	}
	if options.Since.IsZero() && options.Until.IsZero() {
		options.Since, options.Until = a.since, a.until
	}
	return &Source{a, options, newClient(a.base, headers)}, nil
}

// Name is the backend's address, fit to be shown.
func (s *Source) Name() string { return terminal.Path(endpoint.Redact(s.base)) }

// Origin is the scheme, host and port that the headers are sent to.
func (s *Source) Origin() string { return s.base.Scheme + "://" + s.base.Host }

// Trace is the id of the one trace that the URL names; empty if it names none.
func (s *Source) Trace() string { return s.trace.String() }

// Handler gets what a Source reads.
type Handler struct {
	// Take gets each trace once, in the order of their starts. An error ends the reading.
	Take func(ptrace.Traces) error
	// Progress is told how many traces have been read, and what share of the time.
	Progress func(traces int, share float64)
	// Missing is told of traces that the backend did not give.
	Missing func(error)
}

// Read fetches the traces of the time, or the one trace and those of its
// servers' other requests. It returns a sentence on what it fetched.
func (s *Source) Read(ctx context.Context, h Handler) (string, error) {
	defer s.client.http.CloseIdleConnections()
	d := download{Source: s, Handler: h, seen: map[pcommon.TraceID]bool{}}
	summary, err := d.run(ctx)
	if err != nil {
		return "", fmt.Errorf("cannot read %s: %w", s.Name(), cmp.Or(ctx.Err(), err))
	}
	return summary, nil
}

// download is one Read.
type download struct {
	*Source
	Handler
	backend backend
	seen    map[pcommon.TraceID]bool
	taken   int
}

func (d *download) run(ctx context.Context) (string, error) {
	services, err := d.identify(ctx)
	if err != nil {
		return "", err
	}
	if !d.trace.IsEmpty() {
		return d.oneTrace(ctx)
	}
	filters, err := d.filters(services)
	if err != nil {
		return "", err
	}
	latest := time.Now().Add(-d.backend.delay)
	until := earlier(cmp.Or(d.options.Until, latest), latest)
	since := cmp.Or(d.options.Since, until.Add(-defaultPeriod))
	if !since.Before(until) {
		return "", fmt.Errorf("%s has nothing after %s yet; give an earlier --since", d.backend.name, clock(until))
	}
	if err := d.search(ctx, filters, since, until); err != nil {
		return "", err
	}
	period := fmt.Sprintf("from %s to %s", clock(since), clock(until))
	if d.taken == 0 {
		return "", fmt.Errorf("%s gave no trace %s; check --since, --until and --service", d.backend.name, period)
	}
	return fmt.Sprintf("Traces fetched from %s, %s: %d", d.backend.name, period, d.taken), nil
}

// identify finds out which backend this is, and returns a Jaeger's services.
func (d *download) identify(ctx context.Context) ([]string, error) {
	isOther := func(err error) bool { return errors.Is(err, errNotJSON) || hasStatus(err, http.StatusNotFound) }
	services, err := jaegerServices(ctx, d.client)
	if err == nil {
		d.backend = jaeger
		return services, nil
	}
	// A gateway before Tempo may refuse, in any way, a path that it does not know.
	if _, answered := errors.AsType[statusError](err); !answered && !isOther(err) {
		return nil, err
	}
	switch tempoErr := greetTempo(ctx, d.client); {
	case tempoErr == nil:
		d.backend = tempo
		return nil, nil
	case !isOther(err):
		return nil, err
	case !isOther(tempoErr):
		return nil, tempoErr
	default:
		return nil, errors.New("it is neither Jaeger's query API (port 16686) nor Tempo's (3200); for a file on the web, pipe it in with curl, and if a login page stands before it, add a key with --header")
	}
}

// filters needs Jaeger's services, since Jaeger searches one at a time.
func (d *download) filters(known []string) (filters []filter, err error) {
	services := d.options.Services
	if d.backend.name == jaeger.name {
		slices.Sort(known)
		names := cmp.Or(d.client.hide(strings.Join(known, ", ")), "none")
		for _, service := range services {
			if !slices.Contains(known, service) {
				return nil, fmt.Errorf("it has no service %q; it has %s", service, names)
			}
		}
		if len(services) == 0 {
			if services = known; len(known) > maxServices {
				return nil, fmt.Errorf("it has %d services; name the inference servers' with --service: %s", len(known), names)
			}
		}
	} else if len(services) == 0 {
		services = []string{""}
	}
	for _, service := range services {
		filters = append(filters, filter{service: service})
	}
	return filters, nil
}

func (d *download) oneTrace(ctx context.Context) (string, error) {
	trace, err := d.get(ctx, d.trace)
	if hasStatus(err, http.StatusNotFound) {
		return "", fmt.Errorf("%s has no trace %s; it may have expired, or not have arrived yet", d.backend.name, d.trace)
	} else if err != nil {
		return "", err
	}
	filters, since, until := neighbourhood(trace, d.options.Engines)
	if len(filters) == 0 {
		return "", fmt.Errorf("trace %s has no inference request; check that the engine's own tracing is on, and that its callers pass on traceparent", d.trace)
	}
	if err := d.search(ctx, filters, since, earlier(until, time.Now().Add(-d.backend.delay))); err != nil {
		if ctx.Err() != nil {
			return "", err
		}
		d.Missing(fmt.Errorf("%s: causes may be missing, since the search for the request's neighbours failed: %w", d.Name(), err))
	}
	if !d.seen[d.trace] {
		d.taken++
		err = d.Take(trace)
	}
	return fmt.Sprintf("Other traces of its servers, fetched from %s to look for causes: %d", d.backend.name, d.taken-1), err
}

// get reads a trace from the path that both backends have. Tempo's newer one may prune spans.
func (d *download) get(ctx context.Context, id pcommon.TraceID) (ptrace.Traces, error) {
	body, err := d.client.get(ctx, "/api/traces/"+id.String(), nil)
	if err != nil {
		return ptrace.Traces{}, err
	}
	return d.client.decode(ctx, body)
}

func (d *download) search(ctx context.Context, filters []filter, since, until time.Time) error {
	p := pager{backend: d.backend, client: d.client, filters: filters, cutShort: func(from, to time.Time, why error) {
		d.Missing(fmt.Errorf("%s cut short the traces from %s to %s: %w; narrow the search with --service, or raise its limits", d.Name(), clock(from), clock(to), why))
	}}
	return p.walk(ctx, since, until, func(hits []hit, reached time.Time) error {
		share := func(t time.Time) float64 { return min(1, max(0, t.Sub(since).Seconds()/until.Sub(since).Seconds())) }
		for chunk := range slices.Chunk(hits, 8*parallelCalls) {
			if err := d.takeAll(ctx, chunk); err != nil {
				return err
			}
			d.Progress(d.taken, share(chunk[len(chunk)-1].start))
		}
		d.Progress(d.taken, share(reached))
		return nil
	})
}

// takeAll passes on the traces that are new, and first gets those of which it has only the id.
func (d *download) takeAll(ctx context.Context, hits []hit) error {
	traces, failures := make([]*ptrace.Traces, len(hits)), make([]error, len(hits))
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(parallelCalls)
	for i, h := range hits {
		if d.seen[h.id] || slices.ContainsFunc(hits[:i], func(other hit) bool { return other.id == h.id }) {
			continue
		}
		if traces[i] = h.spans; h.spans != nil {
			continue
		}
		group.Go(func() error {
			trace, err := d.get(groupCtx, h.id)
			// These are faults of one trace. Tempo says 422 of one over max_bytes_per_trace.
			if errors.Is(err, errTooLarge) || hasStatus(err, http.StatusNotFound) || hasStatus(err, http.StatusUnprocessableEntity) {
				failures[i] = err
				return nil
			}
			traces[i] = &trace
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for i, h := range hits {
		d.seen[h.id] = true
		if failures[i] != nil {
			d.Missing(fmt.Errorf("%s did not give trace %s: %w", d.Name(), h.id, failures[i]))
		} else if traces[i] != nil {
			d.taken++
			if err := d.Take(*traces[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

func clock(t time.Time) string { return t.Local().Format(time.DateTime) }
