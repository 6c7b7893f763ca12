package e2e

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/internal/testenv"
)

// TestImportsFlowOneWay keeps each layer from reaching, however indirectly, what lies above it.
func TestImportsFlowOneWay(t *testing.T) {
	t.Parallel()
	const (
		readers = "internal/text/textfile internal/discover/hwloc internal/discover/sysfs "
		service = "railyard/server railyard/proto internal/registry internal/wire google.golang.org/grpc "
	)
	for packages, barred := range map[string]string{
		"./placement/topology": "placement/mapping placement/site placement/explain",
		"./placement/...":      readers + service + "railyard/client internal/render/report os/exec",
		"./client/launch":      readers + service + "internal/render/report os/exec",
		"./internal/discover/hwloc ./internal/discover/sysfs": "railyard/server railyard/client railyard/proto placement/mapping",
		"./internal/render/report ./internal/render/picture ./internal/diagnose/doctor ./internal/diagnose/ompilog ./internal/diagnose/verify ./internal/node/rank": service + "internal/node/slurm",
		"./internal/registry": "railyard/server railyard/client railyard/proto internal/wire",
		"./server":            "railyard/client internal/cli internal/cli/daemon",
	} {
		list := exec.Command("go", append([]string{"list", "-deps"}, strings.Fields(packages)...)...)
		list.Dir = testenv.Root()
		deps, err := list.Output()
		if err != nil {
			t.Fatalf("listing %s: %v", packages, err)
		}
		for name := range strings.FieldsSeq(barred) {
			if strings.Contains(string(deps), name) {
				t.Errorf("%s must not depend on %s", packages, name)
			}
		}
	}
}

func TestTheCommandDoesNotLinkTheServer(t *testing.T) {
	t.Parallel()
	list := exec.Command("go", "list", "-deps", "./cmd/railyard", "./client/...")
	list.Dir = testenv.Root()
	deps, err := list.Output()
	testenv.Must(t, err)
	for _, heavy := range []string{"railyard/server", "registry/store", "wire/stored", "go.etcd.io", "protovalidate", "prometheus"} {
		if strings.Contains(string(deps), heavy) {
			t.Errorf("railyard, which starts once per task, links %s", heavy)
		}
	}
}
