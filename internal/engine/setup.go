package engine

import (
	"encoding/json"
	"regexp"

	"github.com/phasetree/phasetree/internal/model/phase"
)

// CollectorHost stands in Setup.Tracing for the host that takes OTLP.
const CollectorHost = "{host}"

// Setup is what `phasetree doctor` tells a user of the engine.
type Setup struct {
	// Probe recognises the server by its API.
	Probe Probe
	// Metrics says how to turn on its page.
	Metrics string
	// Phases lists what its requests can be split into, and Limit when they cannot.
	Phases []phase.Kind
	Limit  string
	// Tracing lists the steps that turn on its traces; empty if they come from the proxy.
	Tracing []string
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
