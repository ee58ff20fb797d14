package fetch

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// backend is what differs between Jaeger and Tempo.
type backend struct {
	name     string
	pageSize int
	// resolution is the shortest time that can be searched.
	resolution time.Duration
	// delay is how old a trace must be for a search to find it.
	delay  time.Duration
	search func(ctx context.Context, c *client, f filter, from, to time.Time, limit int) (page, error)
}

// filter picks the traces of a service, and of one resource attribute if it has a key.
type filter struct{ service, key, value string }

// page is the answer to one search.
type page struct {
	hits []hit
	// incomplete is set if the backend says that some are missing.
	incomplete error
}

type hit struct {
	id    pcommon.TraceID
	start time.Time
	// spans is nil if the search gives only ids.
	spans *ptrace.Traces
}

const (
	// longestSearch is within Tempo's max_duration, old and new.
	longestSearch = time.Hour
	// leastCap is the fewest results that a backend is suspected of stopping at.
	leastCap = 10
)

// pager lists all the traces of a time. Neither backend has a cursor, and
// neither says that there were more, so it searches slices of time, each short
// enough for its page not to be full.
type pager struct {
	backend
	client  *client
	filters []filter
	// most is the longest page so far. A backend may stop there whatever the
	// limit, so only a shorter page is known to be whole.
	most int
	// cutShort is told of each slice that lacks traces.
	cutShort func(from, to time.Time, why error)
}

// slice is the pages of all filters for one time.
type slice struct {
	hits []hit
	// longest is the longest page.
	longest    []hit
	tooLarge   bool
	incomplete error
}

// walk passes on the traces of each slice, oldest first. A trace may be in several.
func (p *pager) walk(ctx context.Context, from, until time.Time, take func(hits []hit, reached time.Time) error) error {
	from, until = from.Truncate(p.resolution), until.Add(p.resolution-1).Truncate(p.resolution)
	length, shortest := until.Sub(from), p.resolution
	var wider slice
	for from.Before(until) {
		to := earlier(until, from.Add(max(shortest, min(length, longestSearch).Truncate(p.resolution))))
		s, err := p.searchAll(ctx, from, to)
		if err != nil {
			return err
		}
		if !wider.tooLarge && len(wider.longest) > 0 && !wider.holds(s.hits) {
			p.pageSize = min(p.pageSize, len(wider.longest))
		}
		n, record := len(s.longest), len(s.longest) > p.most
		full := s.tooLarge || n >= p.pageSize
		suspect := full || n >= max(p.most, leastCap)
		p.most, length, wider = max(p.most, n), to.Sub(from), slice{}
		if suspect && length > shortest {
			if middle := s.middle().Sub(from); record && !full && middle > 0 && middle < length {
				length = middle // Most likely the page was whole, and two halves will show it.
			} else {
				length /= 4
			}
			wider = s
			continue
		}

		switch {
		case s.tooLarge:
			p.cutShort(from, to, errTooLarge)
		case full:
			p.cutShort(from, to, fmt.Errorf("it gives at most %d traces for one search", n))
		case s.incomplete != nil:
			p.cutShort(from, to, s.incomplete)
		}
		if err := take(s.hits, to); err != nil {
			return err
		}
		// Aim at pages that are half as long as the longest.
		from, length = to, time.Duration(float64(length)*min(8, float64(max(p.most, leastCap))/float64(2*n+1)))
		// A backend that ignores the times must not be asked about every millisecond.
		if shortest *= 2; !suspect {
			shortest = p.resolution
		}
	}
	return nil
}

// statedLimit is in Tempo's refusal of a limit over its max_result_limit.
var statedLimit = regexp.MustCompile(`exceeds max limit (\d+)`)

func (p *pager) searchAll(ctx context.Context, from, to time.Time) (s slice, err error) {
	for _, f := range p.filters {
		found, err := p.search(ctx, p.client, f, from, to, p.pageSize)
		if match := statedLimit.FindStringSubmatch(fmt.Sprint(err)); match != nil {
			if limit, _ := strconv.Atoi(match[1]); limit > 0 && limit < p.pageSize {
				p.pageSize = limit
				found, err = p.search(ctx, p.client, f, from, to, p.pageSize)
			}
		}
		if errors.Is(err, errTooLarge) {
			s.tooLarge = true
		} else if err != nil {
			return s, err
		}
		s.hits = append(s.hits, found.hits...)
		if len(found.hits) > len(s.longest) {
			s.longest = found.hits
		}
		if found.incomplete != nil {
			s.incomplete = found.incomplete
		}
	}
	slices.SortStableFunc(s.hits, func(a, b hit) int { return a.start.Compare(b.start) })
	return s, nil
}

// middle is when half of the traces had started.
func (s slice) middle() time.Time {
	if len(s.hits) == 0 {
		return time.Time{}
	}
	return s.hits[len(s.hits)/2].start
}

func (s slice) holds(hits []hit) bool {
	ids := make(map[pcommon.TraceID]bool, len(s.hits))
	for _, h := range s.hits {
		ids[h.id] = true
	}
	return !slices.ContainsFunc(hits, func(h hit) bool { return !ids[h.id] })
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
