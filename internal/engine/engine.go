// Package engine says what an engine's package provides. Each subpackage holds
// all that we know of one engine; package all lists them.
package engine

import "github.com/phasetree/phasetree/internal/model/phase"

// Engine describes one inference server.
type Engine struct {
	// Name is the value of phasetree.engine.
	Name string
	// Title is the name that its makers use.
	Title string
	// UniqueWorkers is set if no two of its workers anywhere have one id, so
	// that a request's Worker is an identity by itself.
	UniqueWorkers bool
	// NamedByService is set if service.name is all of its resource that a user can set.
	NamedByService bool
	// Spans reads its traces; nil if it has none that give phases.
	Spans *Spans
	// Records reads its request records; nil if it writes none.
	Records *Records
	// PythonSDK says that it exports with OpenTelemetry's Python SDK, and so takes that one's settings.
	PythonSDK bool
	// Metrics reads its Prometheus page; nil if it has none.
	Metrics *Metrics
	// Replies reads its HTTP replies for the proxy; nil if the proxy knows nothing particular of them.
	Replies *Replies
	// Causes holds the causes of slowness that we give for it, each with its remedy.
	Causes map[phase.CauseKind]string
	// RecordsPreemptions says that its spans show each one, so that none is inferred.
	RecordsPreemptions bool
	// QueuesOnlyForSlots says that no request waits for room in the KV cache, so
	// that one wait can show the limit.
	QueuesOnlyForSlots bool
	// Setup says how to turn its telemetry on.
	Setup *Setup
	// ClientIDs says how clients know its requests, besides by phasetree.request.id.
	ClientIDs ClientIDs
}

// ClientIDs finds a request by an id that its client holds: the X-Request-Id
// that it sent, or the id in the reply.
type ClientIDs struct {
	// Attributes are those of a request span that hold such an id.
	Attributes []string
	// Match reports whether a request id was made from the client's. It may be nil.
	Match func(requestID, clientID string) bool
}
