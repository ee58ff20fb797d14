package main

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	inference "github.com/phasetree/phasetree/internal/engine"
	"github.com/phasetree/phasetree/internal/engine/all"
	"github.com/phasetree/phasetree/internal/engine/dynamo"
)

func TestOnlyMarkedListsAreFilled(t *testing.T) {
	const plain = "up{phasetree_engine=~\"old\"}\n"
	assert.Equal(t, plain+`up{phasetree_engine=~"llama_cpp", a="b"} # generated: engines that count no requests`,
		string(fillEngineLists([]byte(plain+`up{phasetree_engine=~"old", a="b"} # generated: engines that count no requests`))))
}

func TestChartOffersEachOfDynamosBackends(t *testing.T) {
	type schema struct {
		Properties map[string]json.RawMessage
		Enum       []string
	}
	data, err := os.ReadFile("../../charts/phasetree/values.schema.json")
	require.NoError(t, err)
	for _, key := range []string{"dynamo", "backend"} {
		var s schema
		require.NoError(t, json.Unmarshal(data, &s))
		data = s.Properties[key]
	}
	var backend schema
	require.NoError(t, json.Unmarshal(data, &backend))
	assert.ElementsMatch(t, append(all.Names(func(e *inference.Engine) bool { return dynamo.Backend(e.Name).Validate() == nil }), ""), backend.Enum)
}
