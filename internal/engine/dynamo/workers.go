package dynamo

import (
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const maxWorkers = 4096

// workers remembers what spans say of each worker, and most records do not.
type workers struct {
	mu     sync.Mutex
	byName *simplelru.LRU[string, worker]
}

type worker struct {
	// model is empty if it serves several, as with adapters.
	model    string
	hasModel bool
	// backend is one that hands a request over as this decode worker's does.
	backend Backend
}

func newWorkers() *workers {
	byName, _ := simplelru.NewLRU[string, worker](maxWorkers, nil) // It fails only for a size under 1.
	return &workers{byName: byName}
}

// add takes what one request showed; either may be empty.
func (ws *workers) add(name, model string, backend Backend) {
	if name == "" || model == "" && backend == "" {
		return
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	w, _ := ws.byName.Get(name)
	switch {
	case model == "":
	case !w.hasModel:
		w.model, w.hasModel = model, true
	case w.model != model:
		w.model = ""
	}
	if backend != "" {
		w.backend = backend
	}
	ws.byName.Add(name, w)
}

func (ws *workers) get(name string) worker {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	w, _ := ws.byName.Get(name)
	return w
}
