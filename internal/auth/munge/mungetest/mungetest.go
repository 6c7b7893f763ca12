// Package mungetest runs a real munged, with a key of its own, within a test.
package mungetest

import (
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/internal/testenv"
)

// Start returns the socket of a munged that ends with the test. Every user can reach it.
func Start(t testing.TB) string {
	t.Helper()
	munged := testenv.Program(t, "munged", "munge")
	dir, err := os.MkdirTemp("", "munge")
	testenv.Must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	in := func(name string) string { return filepath.Join(dir, name) }
	testenv.Must(t, os.Chmod(dir, 0o755))
	testenv.Must(t, os.WriteFile(in("key"), []byte(rand.Text()+rand.Text()), 0o600))

	daemon := exec.Command(munged, "--foreground", "--key-file="+in("key"), "--socket="+in("socket"),
		"--pid-file="+in("pid"), "--seed-file="+in("seed"), "--origin=127.0.0.1", "--group-update-time=-1")
	testenv.Must(t, daemon.Start())
	t.Cleanup(func() {
		_ = daemon.Process.Kill()
		_ = daemon.Wait() // reports the kill
	})
	for deadline := time.Now().Add(time.Minute); exec.Command("munge", "--no-input", "--socket="+in("socket")).Run() != nil; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("munged does not answer")
		}
	}
	return in("socket")
}
