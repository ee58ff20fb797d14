package instance

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/phasetree/phasetree/internal/model/attr"
)

func TestIdentity(t *testing.T) {
	const random = "0b7e6e8c-3f0e-4c55-9d0c-2f7d3c8a1b11"
	for name, c := range map[string]struct {
		resource map[string]any
		want     ID
	}{
		"named":             {map[string]any{attr.Instance: "chat", attr.PodName: "pod", attr.Namespace: "prod"}, ID{"prod", "chat"}},
		"a pod":             {map[string]any{attr.PodName: "pod", attr.ServiceInstanceID: "chosen"}, ID{"", "pod"}},
		"a chosen id":       {map[string]any{attr.ServiceInstanceID: "chosen"}, ID{"", "chosen"}},
		"an SDK's id":       {map[string]any{attr.ServiceInstanceID: random, attr.Namespace: "prod"}, ID{}},
		"named like a UUID": {map[string]any{attr.Instance: random}, ID{"", random}},
		"an endless name":   {map[string]any{attr.Instance: strings.Repeat("x", 10_000)}, ID{}},
	} {
		resource := pcommon.NewMap()
		require.NoError(t, resource.FromRaw(c.resource))
		assert.Equal(t, c.want, Of(resource), name)
	}
}
