package main

import (
	"fmt"
	"slices"
	"strings"
)

// Labels, as Prometheus spells them.
const (
	cluster   = "cluster"
	namespace = "k8s_namespace_name"
	engine    = "phasetree_engine"
	model     = "gen_ai_request_model"
	role      = "phasetree_role"
	pod       = "phasetree_instance"
	// server is a pod's name with its namespace, on metrics from pages. On those from spans it is the collector.
	server    = "instance"
	phase     = "phasetree_phase"
	timing    = "phasetree_timing"
	outcome   = "phasetree_outcome"
	cause     = "phasetree_cause"
	objective = "phasetree_objective"
	proxied   = "phasetree_proxied"
)

// once leaves out the prefill leg, which counts a request and its prompt again.
const once = role + `!="prefill"`

// admitted leaves out rejected requests, which have no tokens and no trace.
const admitted = outcome + `!="rejected"`

// group is the labels that a panel keeps apart.
type group []string

var (
	// Engines are never added together: their buckets differ, and a router
	// counts the requests of the engines behind it.
	perModel = group{cluster, namespace, engine, model}
	// The legs of a disaggregated request do different work.
	perRole = perModel.and(role)
	perPod  = perRole.and(pod, server)
)

func (g group) and(labels ...string) group { return slices.Concat(g, labels) }

func (g group) String() string { return strings.Join(g, ", ") }

// query is one expression of a panel.
type query struct{ expr, legend string }

// show names each line of an expression by the group's labels.
func (g group) show(format string, args ...any) query {
	shown := slices.DeleteFunc(slices.Clone(g), func(label string) bool {
		// server has the pod's name and its namespace.
		return label == pod || label == namespace && slices.Contains(g, server)
	})
	return query{fmt.Sprintf(format, args...), "{{" + strings.Join(shown, "}} {{") + "}}"}
}

// named tells a query's lines from those of the panel's other queries.
func (q query) named(name string) query { return query{q.expr, name + ": " + q.legend} }

// top keeps a panel readable on a large fleet.
func (q query) top() query { return query{"topk(10, " + q.expr + ")", q.legend} }

// series selects a metric within what the dashboard's variables allow.
func series(name string, matchers ...string) string {
	chosen := []string{cluster + `=~"$cluster"`, namespace + `=~"$namespace"`, engine + `=~"$engine"`, model + `=~"$model"`, pod + `=~"$pod"`}
	return name + "{" + strings.Join(append(chosen, matchers...), ", ") + "}"
}

func rate(name string, matchers ...string) string {
	return "rate(" + series(name, matchers...) + "[$__rate_interval])"
}

// frontmost leaves out the Dynamo workers whose page names no engine of its
// own, since they report their frontend's requests again under the same labels.
func frontmost(expr string) string {
	return fmt.Sprintf(`%s unless on (cluster, instance) %s{%s="dynamo", %s="unknown"}`, expr, finished, engine, outcome)
}

// seenOnce leaves out what the proxy saw of a server that sends spans of its own.
func seenOnce(expr string) string {
	return fmt.Sprintf(`%s unless on (cluster, %s, %s, %s) label_replace(%s, %[4]q, "true", "", "")`,
		expr, pod, namespace, proxied, series(traced, proxied+`=""`))
}

// lost is the seconds of a counter of causes within the dashboard's time range.
// increase() cannot see the first value of a new series, which may be all that it has.
func lost(name string) string {
	all := series(name)
	return fmt.Sprintf("(max_over_time(%[1]s[$__range]) unless last_over_time(%[1]s[$__range] offset $__range)\n  or increase(%[1]s[$__range]))", all)
}

func (g group) sum(expr string) query { return g.show("sum by (%s) (%s)", g, expr) }

// ratio has no value while its divisor is zero.
func (g group) ratio(of, to string) query {
	return g.show("%s\n/ (%s > 0)", g.sum(of).expr, g.sum(to).expr)
}

// share is a ratio whose missing part counts as zero.
func (g group) share(of, to string) query {
	whole := g.sum(to).expr
	return g.show("(%s\n  or 0 * %s)\n/ (%s > 0)", g.sum(of).expr, whole, whole)
}

// p95 is for a scraped histogram's buckets. Even one engine's bounds differ
// between its versions, so it uses only those that all pods of the group have.
func (g group) p95(buckets string) query {
	pods := fmt.Sprintf("count by (le, %s) (%s)", g, buckets)
	return g.show("histogram_quantile(0.95,\n  sum by (le, %[1]s) (%[2]s)\n  and (%[3]s\n    == on (%[1]s) group_left max by (%[1]s) (%[3]s))\n) >= 0", g, buckets, pods)
}

// quantile is for a histogram whose bounds are the same throughout a group.
// The comparison drops the NaN of an idle one.
func (g group) quantile(q float64, histogram string) query {
	return g.show("histogram_quantile(%v, %s) >= 0", q, g.and("le").sum(rate(histogram+"_bucket")).expr)
}

// tracedQuantile is that of the phases of traced requests.
func (g group) tracedQuantile(q float64, matchers ...string) query {
	return g.show("histogram_quantile(%v, %s) >= 0", q, g.and("le").sum(seenOnce(rate(tracedPhase+"_bucket", matchers...))).expr)
}

// own selects a counter of the collector itself, whose name has the suffix or
// not, depending on how it reached Prometheus.
func own(name string) string {
	return `rate({__name__=~"otelcol_` + name + `(_total)?", cluster=~"$cluster"}[$__rate_interval])`
}

// ours leaves out the other collectors that Prometheus scrapes.
func ours(expr string) string {
	return expr + ` and on (cluster, job, instance) {__name__=~"otelcol_(inference|processor_phasetree)_.+", cluster=~"$cluster"}`
}

// rare shows a counter that appears with its first event as zero until then,
// as long as the counter beside it reports.
func (g group) rare(counter, beside string) query {
	return g.show("%s\nor 0 * %s", g.sum(counter).expr, g.sum(beside).expr)
}
