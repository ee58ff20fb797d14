// Package topic takes spans through Kafka, so that all of a server's reach one
// collector. It extends the stock exporter and receiver, whose records are plain OTLP.
package topic

import (
	"strconv"

	"github.com/cespare/xxhash/v2"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/phasetree/phasetree/internal/engine/all"
	"github.com/phasetree/phasetree/internal/model/instance"
)

// BacklogHeader is on a record whose writer has fallen behind.
const BacklogHeader = "phasetree.backlog"

// traceGroups is how many keys the spans of no known server share. With a key
// for each trace, a record's overhead would be most of a request's cost.
const traceGroups = 32

// ByServer moves the spans of td into one batch for each record key. Keys must
// stay the same from release to release, or a rollout would split requests.
func ByServer(td ptrace.Traces) map[string]ptrace.Traces {
	batches := map[string]ptrace.Traces{}
	add := func(key string) ptrace.ResourceSpans {
		if _, ok := batches[key]; !ok {
			batches[key] = ptrace.NewTraces()
		}
		return batches[key].ResourceSpans().AppendEmpty()
	}
	for _, resource := range td.ResourceSpans().All() {
		if key := keyOf(resource); key != "" {
			resource.MoveTo(add(key))
		} else {
			byTrace(resource, add)
		}
	}
	return batches
}

// keyOf is empty if only their traces relate a resource's spans.
func keyOf(resource ptrace.ResourceSpans) string {
	id := instance.Of(resource.Resource().Attributes())
	switch e := all.Of(resource); {
	case e != nil && (e.Records != nil || e.UniqueWorkers):
		// A record may not name the frontend that has its span, and any frontend may use any worker.
		return "engine/" + e.Name
	case id.Known():
		return "server/" + id.String()
	}
	return ""
}

func byTrace(from ptrace.ResourceSpans, add func(key string) ptrace.ResourceSpans) {
	var resources [traceGroups]ptrace.ResourceSpans
	for _, scope := range from.ScopeSpans().All() {
		var scopes [traceGroups]ptrace.ScopeSpans
		for _, span := range scope.Spans().All() {
			trace := span.TraceID()
			i := xxhash.Sum64(trace[:]) % traceGroups
			if resources[i] == (ptrace.ResourceSpans{}) {
				resources[i] = add("traces/" + strconv.FormatUint(i, 10))
				resources[i].SetSchemaUrl(from.SchemaUrl())
				from.Resource().CopyTo(resources[i].Resource())
			}
			if scopes[i] == (ptrace.ScopeSpans{}) {
				scopes[i] = resources[i].ScopeSpans().AppendEmpty()
				scopes[i].SetSchemaUrl(scope.SchemaUrl())
				scope.Scope().CopyTo(scopes[i].Scope())
			}
			span.MoveTo(scopes[i].Spans().AppendEmpty())
		}
	}
}
