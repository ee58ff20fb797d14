package dynamo

import (
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const maxWorkers = 4096

// models remembers which model each worker has been seen to serve, since most records name none.
type models struct {
	mu sync.Mutex
	// byWorker is empty for a worker of several, as with adapters.
	byWorker *simplelru.LRU[string, string]
}

func newModels() *models {
	byWorker, _ := simplelru.NewLRU[string, string](maxWorkers, nil) // It fails only for a size under 1.
	return &models{byWorker: byWorker}
}

func (m *models) add(worker, model string) {
	if worker == "" || model == "" {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if known, ok := m.byWorker.Get(worker); ok && known != model {
		model = ""
	}
	m.byWorker.Add(worker, model)
}

func (m *models) of(worker string) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	model, _ := m.byWorker.Get(worker)
	return model
}
