package triton

import (
	"slices"
	"strings"
	"sync"
)

const (
	// requestsToTrust is how many requests show that a model calls no other.
	requestsToTrust = 32
	maxModels       = 1024
)

// models knows which models need no wait for others that they might call. The
// spans of a script look like any model's until those of its callees come.
type models struct {
	// llms are those that the user has named; empty to guess.
	llms []string

	mu sync.Mutex
	// alone counts the requests that each model served by itself; -1 once it called another.
	alone map[string]int
}

// mayBeLLM reports whether phases can follow a step.
func (m *models) mayBeLLM(s *step) bool {
	if len(m.llms) > 0 {
		return slices.Contains(m.llms, s.Model)
	}
	return s.leaf && (s.top || !isTokenizer(s.Model))
}

// isSurelyLLM reports whether no span to come could make another step the LLM.
func (m *models) isSurelyLLM(s *step) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return s.top && (len(m.llms) > 0 || m.alone[s.Model] >= requestsToTrust)
}

// learn takes the step that a request began with, once all its spans have had time to come.
func (m *models) learn(s *step) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch n, known := m.alone[s.Model]; {
	case !known && len(m.alone) >= maxModels:
	case !s.leaf:
		m.alone[s.Model] = -1
	case n >= 0 && n < requestsToTrust && s.compute.Start != 0:
		m.alone[s.Model]++
	}
}

var withoutSeparators = strings.NewReplacer("_", "", "-", "")

// isTokenizer goes by the names that NVIDIA's templates, and most pipelines, give
// the steps around an LLM. Unless a reply streams, times cannot tell them from it.
func isTokenizer(model string) bool {
	name := withoutSeparators.Replace(strings.ToLower(model))
	return name == "pre" || name == "post" ||
		strings.Contains(name, "preproc") || strings.Contains(name, "postproc") || strings.Contains(name, "tokeniz")
}
