package cli

import (
	"testing"

	"github.com/railyard-hpc/railyard/internal/discover/sysfs/sysfstest"
)

func TestAgentTakesTheNameOfItsTree(t *testing.T) {
	tree := sysfstest.Example(t, "four-socket-dual-rail.xml")
	for name, want := range map[string]string{"n17.example.org": "n17", "": ""} {
		tree.Write("proc/sys/kernel/hostname", name)
		if got := hostUnder(tree.Root); got != want {
			t.Errorf("%q: got %s, want %s", name, got, want)
		}
	}
}
