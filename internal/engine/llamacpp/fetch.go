package llamacpp

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/phasetree/phasetree/internal/engine"
)

// modelLabel is ours. It tells apart the pages of a router's models.
const modelLabel = "model"

// idlePage stands for the page of a model that has not been seen awake.
const idlePage = `# TYPE llamacpp:requests_processing gauge
llamacpp:requests_processing 0
# TYPE llamacpp:requests_deferred gauge
llamacpp:requests_deferred 0
`

var (
	loadGauge = regexp.MustCompile(`(?m)^(llamacpp:requests_(?:processing|deferred)) .*$`)
	escaper   = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
)

// fetcher reads the pages only of models that are awake: a GET of its page
// wakes a sleeping one, and makes a router load one that it has put away.
type fetcher struct {
	// last holds each model's last page, whose counters stand while it sleeps.
	last map[string][]byte
}

// state is a model as a router lists it.
type state struct {
	ID      string   `json:"id"`
	Aliases []string `json:"aliases"`
	Status  struct {
		Value string `json:"value"`
	} `json:"status"`
}

func (f *fetcher) Fetch(get engine.Get, query url.Values) ([]byte, error) {
	var props struct {
		Role     string `json:"role"`
		Sleeping *bool  `json:"is_sleeping"`
	}
	// An empty model asks a router of itself.
	reply, err := get("props", url.Values{"model": {""}, "autoload": {"false"}})
	if err == nil {
		err = json.Unmarshal(reply, &props)
	}
	switch {
	case err == nil && props.Role == "router":
		return f.fetchModels(get, query.Get("model"))
	case err != nil || props.Sleeping == nil:
		return nil, nil //nolint:nilerr // another engine, or a build that never sleeps
	case *props.Sleeping:
		return f.idle(""), nil
	}
	page, err := get("", nil)
	if err == nil {
		f.last = map[string][]byte{"": page}
	}
	return bytes.Clone(page), err
}

// fetchModels joins the pages of a router's models, or gives the only one asked for.
func (f *fetcher) fetchModels(get engine.Get, only string) ([]byte, error) {
	reply, err := get("models", nil)
	if err != nil {
		return nil, err
	}
	var list struct {
		Data []state `json:"data"`
	}
	if err = json.Unmarshal(reply, &list); err != nil {
		return nil, fmt.Errorf("the router's list of models: %w", err)
	}
	if only != "" {
		list.Data = slices.DeleteFunc(list.Data, func(m state) bool { return m.ID != only && !slices.Contains(m.Aliases, only) })
		if len(list.Data) == 0 {
			return nil, fmt.Errorf("the router has no model %q", only)
		}
	}
	joined, last := []byte{}, map[string][]byte{}
	var failure error
	answered := false
	for _, model := range list.Data {
		page := f.idle(model.ID)
		if model.Status.Value == "loaded" {
			// It may have been put away since the list was made.
			page, err = get("", url.Values{"model": {model.ID}, "autoload": {"false"}})
			failure, answered = cmp.Or(failure, err), answered || err == nil
			if err != nil {
				continue
			}
		}
		last[model.ID], joined = page, appendLabelled(joined, page, model.ID)
	}
	f.last = last
	if !answered && failure != nil {
		return nil, failure
	}
	return joined, nil
}

func (f *fetcher) idle(model string) []byte {
	if f.last[model] == nil {
		return []byte(idlePage)
	}
	return loadGauge.ReplaceAll(f.last[model], []byte("$1 0"))
}

// appendLabelled adds a page, with the model on each of its samples.
func appendLabelled(to, page []byte, model string) []byte {
	label := modelLabel + `="` + escaper.Replace(model) + `"`
	for line := range bytes.Lines(page) {
		switch end := bytes.IndexAny(line, "{ "); {
		case end <= 0 || line[0] == '#':
			to = append(to, line...)
		case line[end] == '{':
			to = fmt.Appendf(to, "%s{%s,%s", line[:end], label, line[end+1:])
		default:
			to = fmt.Appendf(to, "%s{%s}%s", line[:end], label, line[end:])
		}
	}
	return to
}
