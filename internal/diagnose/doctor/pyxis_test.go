package doctor

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/railyard-hpc/railyard/internal/testenv"
)

func TestPyxis(t *testing.T) {
	shipped, err := os.ReadFile(filepath.Join(testenv.Root(), "deploy/slurm/enroot.fstab"))
	if err != nil {
		t.Fatal(err)
	}
	const ours, loaded = "/usr/libexec/railyard/task-prolog", "required /usr/lib/slurm/spank_pyxis.so runtime_path=/run/pyxis\n"
	for name, c := range map[string]struct {
		hook, plugins, mounts string
		want                  Status
	}{
		"no hooks":            {hook: "/etc/slurm/other", plugins: loaded, want: OK},
		"no pyxis":            {hook: ours, plugins: "#" + loaded, want: OK},
		"no mount":            {hook: ours, plugins: loaded, mounts: "/usr/libexec/rail /usr/libexec/rail\n", want: Warn},
		"the shipped mounts":  {hook: ours, plugins: loaded, mounts: string(shipped), want: OK},
		"the hook is another": {hook: "/opt/railyard/task-prolog", plugins: loaded, mounts: string(shipped), want: Warn},
	} {
		dir := t.TempDir()
		if err := os.Mkdir(filepath.Join(dir, "mounts.d"), 0o755); err != nil {
			t.Fatal(err)
		}
		write(t, dir, "mounts.d/50.fstab", c.mounts)
		write(t, dir, "plugstack.conf", "include *.plugins\ninclude plugstack.conf\n")
		write(t, dir, "site.plugins", c.plugins)
		var system System
		system.readSlurm(dir, write(t, dir, "slurm.conf", "TaskProlog="+c.hook))
		if got := pyxis(&Subject{withCards: healthy().Hosts, System: &system}); got.Status != c.want {
			t.Errorf("%s: got %+v, want %s", name, got, c.want)
		}
	}
}

func TestACaptureSaysNothingOfPyxis(t *testing.T) {
	runScenarios(t, "pyxis", []scenario{{"a capture", func(s *Subject) { s.System.Saved = true }, Skipped, "Only the node itself"}})
}
