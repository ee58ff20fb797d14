package testbed

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/confmap/confmaptest"
)

// LoadConfig reads one entry of the package's testdata/config.yaml over a
// factory's defaults, and gives what its validation says.
func LoadConfig(tb testing.TB, factory component.Factory, entry string) (component.Config, error) {
	tb.Helper()
	file, err := confmaptest.LoadConf(filepath.Join("testdata", "config.yaml"))
	require.NoError(tb, err)
	require.True(tb, file.IsSet(entry), "no entry %s", entry)
	section, err := file.Sub(entry)
	require.NoError(tb, err)
	cfg := factory.CreateDefaultConfig()
	require.NoError(tb, section.Unmarshal(cfg))
	return cfg, confmap.Validate(cfg)
}
