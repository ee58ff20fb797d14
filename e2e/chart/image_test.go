//go:build e2e

package chart

import (
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/phasetree/phasetree/internal/base/version"
	"github.com/phasetree/phasetree/internal/testing/testbed"
)

// TestImage builds the image and looks into it, which needs no container runtime.
func TestImage(t *testing.T) {
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		t.Skip("reading an image's files needs root on Linux")
	}
	program, err := filepath.EvalSymlinks(testbed.Tool(t, "buildah"))
	require.NoError(t, err)
	dir := t.TempDir()
	// conda-forge's build finds neither its helpers nor a policy by itself.
	env := []string{"CONTAINERS_CONF=" + testbed.WriteFile(t, "containers.conf", fmt.Sprintf(
		"[engine]\nhelper_binaries_dir = [%q, '/usr/libexec/podman']", filepath.Join(filepath.Dir(program), "..", "lib", "podman")))}
	policy := "--signature-policy=" + testbed.WriteFile(t, "policy.json", `{"default": [{"type": "insecureAcceptAnything"}]}`)
	store := []string{"--storage-driver=vfs", "--root=" + dir + "/root", "--runroot=" + dir + "/run"}
	buildah := func(args ...string) string {
		return strings.TrimSpace(testbed.Run(t, env, program, append(store, args...)...))
	}

	testbed.Run(t, env, "make", "-C", testbed.Path(t), "image", "IMAGE=test", "IMAGE_FILES="+dir+"/files",
		"IMAGE_FLAGS="+policy, "IMAGE_BUILDER="+program+" "+strings.Join(store, " "))
	assert.Equal(t, "65532:65532", buildah("inspect", "--format={{.OCIv1.Config.User}}", "test"))
	root := buildah("mount", buildah("from", "--pull=never", policy, "test"))

	entrypoint := buildah("inspect", "--format={{index .OCIv1.Config.Entrypoint 0}}", "test")
	for _, path := range []string{entrypoint, "/usr/local/bin/phasetree"} {
		file, err := elf.Open(root + path)
		require.NoError(t, err)
		assert.Nil(t, file.Section(".interp"), "%s must be static", path)
		require.NoError(t, file.Close())
		assert.Contains(t, testbed.Run(t, nil, root+path, "--version"), version.Version)
	}
	assert.FileExists(t, root+"/etc/ssl/certs/ca-certificates.crt")
	queue, err := os.Stat(root + "/var/lib/phasetree")
	require.NoError(t, err)
	assert.EqualValues(t, 65532, queue.Sys().(*syscall.Stat_t).Uid, "a new volume takes this folder's owner")
}
