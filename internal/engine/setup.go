package engine

import (
	"encoding/json"
	"regexp"
	"slices"

	"github.com/phasetree/phasetree/internal/model/metric"
	"github.com/phasetree/phasetree/internal/model/phase"
)

// Placeholders in a Setup's advice.
const (
	CollectorHost = "{host}" // the host that takes OTLP
	TargetName    = "{name}" // the name of the server's target
)

// Setup is what `phasetree doctor` tells a user of the engine.
type Setup struct {
	// Probe recognises the server by its API.
	Probe Probe
	// Fronts are the engine's addresses that are not meant to have its page.
	Fronts []Front
	// Metrics says how to turn on its page.
	Metrics string
	// Always is a metric that the page gives from the start. It is set if a
	// server whose metrics are off still has a page with some of the engine's series.
	Always *metric.Def
	// Phases lists what its requests can be split into, and Limit when they cannot.
	Phases []phase.Kind
	Limit  string
	// Tracing lists the steps that turn on its traces; empty if they come from the proxy.
	Tracing []string
	// Traced and Untraced match a server that shows whether it traces. Either may be unset.
	Traced, Untraced Probe
	// WarmUps is how many requests it sends itself at its start, before its traces can be matched to a target.
	WarmUps float64
	// Naming says how to put TargetName on its spans, if OTEL_RESOURCE_ATTRIBUTES does not.
	Naming string
}

// Front is a router, or a port with the API alone.
type Front struct {
	Probe Probe
	// Title says what it is, and Page where the metrics are instead.
	Title, Page string
	// Remote is set if the engine runs elsewhere, so that nothing is known of its tracing.
	Remote bool
	// Servers reads the addresses behind it from the reply to Probe. It may be nil.
	Servers func(reply []byte) []string
}

// Probe is a GET that costs any server nothing. /health is none: some engines
// generate a token to answer it.
type Probe struct {
	Path string
	// Body matches the start of the reply; nil if there is no such request.
	Body *regexp.Regexp
	// Server is the Server header of all its replies; empty if that does not name it.
	Server string
}

// ModelsPath is where OpenAI's API lists the models.
const ModelsPath = "/v1/models"

// OwnedBy is the probe for a server that signs its list of models.
func OwnedBy(owner string) Probe {
	return Probe{Path: ModelsPath, Body: regexp.MustCompile(`"owned_by":\s*"` + regexp.QuoteMeta(owner) + `"`)}
}

// ModelsIn reads the reply from ModelsPath; nil if it is not one.
func ModelsIn(reply []byte) []string {
	var list struct {
		Data []struct {
			ID string `json:"id"`
		} `json:"data"`
	}
	if json.Unmarshal(reply, &list) != nil {
		return nil
	}
	var models []string
	for _, model := range list.Data {
		models = append(models, model.ID)
	}
	return models
}

// WorkersPath is where SGLang's router, and vLLM's fork of it, list their servers.
const WorkersPath = "/workers"

// WorkersIn reads the addresses in the reply from WorkersPath.
func WorkersIn(reply []byte) []string {
	var list struct {
		Workers []struct {
			URL string `json:"url"`
		} `json:"workers"`
	}
	if json.Unmarshal(reply, &list) != nil {
		return nil
	}
	var urls []string
	for _, worker := range list.Workers {
		urls = append(urls, worker.URL)
	}
	slices.Sort(urls)
	return urls
}
