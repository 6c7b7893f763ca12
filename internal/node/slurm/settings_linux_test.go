package slurm

import (
	"maps"
	"os"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/internal/testenv"
)

func TestAUserWhoMayNotReadTheNodesKeyGetsNoCertificate(t *testing.T) {
	t.Chdir(t.TempDir())
	testenv.Must(t, os.Chmod(".", 0o755))
	writeFile(t, "./env", "RAILYARD_SERVER=head1:7443\nRAILYARD_CERT=%n.pem\n")
	for name, mode := range map[string]os.FileMode{"env": 0o644, "open.pem": 0o644, "closed.pem": 0} {
		if name != "env" {
			writeFile(t, "./"+name, "")
		}
		testenv.Must(t, os.Chmod(name, mode))
	}
	// Root reads any file, so this thread becomes nobody. It stays locked, and ends with the test.
	runtime.LockOSThread()
	testenv.Must(t, unix.Setfsuid(65534))
	defer func() { _ = unix.Setfsuid(os.Geteuid()) }()
	for host, want := range map[string]map[string]string{
		"open":   {"RAILYARD_SERVER": "head1:7443", "RAILYARD_CERT": "open.pem"},
		"closed": {"RAILYARD_SERVER": "head1:7443"},
	} {
		if got, err := ReadSettings("env", host); err != nil || !maps.Equal(got, want) {
			t.Errorf("on %s got %v and %v, want %v", host, got, err, want)
		}
	}
}
