package filestorageextension

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/open-telemetry/opentelemetry-collector-contrib/extension/storage/filestorage"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/extension"
	"go.opentelemetry.io/collector/extension/extensiontest"
	"go.opentelemetry.io/collector/extension/xextension/storage"
)

func use(t *testing.T, factory extension.Factory, dir string, with func(storage.Client)) {
	t.Helper()
	cfg := factory.CreateDefaultConfig().(*filestorage.Config)
	cfg.Directory = dir
	e, err := factory.Create(t.Context(), extensiontest.NewNopSettings(factory.Type()), cfg)
	require.NoError(t, err)
	client, err := e.(storage.Extension).GetClient(t.Context(), component.KindReceiver, component.MustNewIDWithName("file_log", "a/b"), "")
	require.NoError(t, err)
	with(client)
	require.NoError(t, errors.Join(client.Close(t.Context()), e.Shutdown(t.Context())))
}

func TestAStockFileOpensAndADamagedOneIsSetAside(t *testing.T) {
	const keys, page = 20, 4096
	dir, value := t.TempDir(), bytes.Repeat([]byte("offset"), 500)
	use(t, stock, dir, func(c storage.Client) {
		for key := range keys {
			require.NoError(t, c.Set(t.Context(), strconv.Itoa(key), value))
		}
	})
	use(t, NewFactory(), dir, func(c storage.Client) {
		got, err := c.Get(t.Context(), "7")
		require.NoError(t, err)
		assert.Equal(t, value, got)
	})

	const name = "receiver_file_log_a~002Fb"
	sound, err := os.ReadFile(filepath.Join(dir, name))
	require.NoError(t, err)
	setAside := 0
	for at := 0; at < len(bytes.TrimRight(sound, "\x00")); at += page {
		onePage, tail := bytes.Clone(sound), bytes.Clone(sound)
		clear(onePage[at : at+page])
		clear(tail[at:])
		for _, damaged := range [][]byte{onePage, tail, sound[:at], sound[:at+100]} {
			dir := t.TempDir()
			require.NoError(t, os.WriteFile(filepath.Join(dir, name), damaged, 0o600))
			use(t, NewFactory(), dir, func(c storage.Client) {
				for key := range keys {
					require.NoError(t, c.Set(t.Context(), strconv.Itoa(key), nil))
				}
			})
			found, err := filepath.Glob(filepath.Join(dir, "damaged_*"))
			require.NoError(t, err)
			setAside += len(found)
		}
	}
	assert.Greater(t, setAside, keys)
}
