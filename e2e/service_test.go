//go:build linux

package e2e

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/railyard-hpc/railyard/client"
	"github.com/railyard-hpc/railyard/internal/discover/sysfs/sysfstest"
	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/placement/topology"
)

func (b *bench) dial() client.Client {
	c, err := client.Dial("unix://"+b.path("socket"), client.DialOptions{})
	b.must(err)
	b.Cleanup(func() { c.Close() })
	return c
}

// end signals a process and returns its exit status.
func (b *bench) end(cmd *exec.Cmd, signal syscall.Signal) int {
	b.must(cmd.Process.Signal(signal))
	_ = cmd.Wait() // the status tells
	return cmd.ProcessState.ExitCode()
}

func TestAnAgentKeepsTheServerTrue(t *testing.T) {
	t.Parallel()
	b := newBench(t, library{})
	tree, c := sysfstest.Example(t, registrytest.DualRail), b.dial()
	awaitPorts := func(why string, ports ...string) {
		t.Helper()
		b.await(why, func() bool {
			plan, err := c.Plan(t.Context(), registrytest.Job(t, "n1"))
			if err != nil || plan.Stale != nil {
				return false
			}
			used := registrytest.PortsInUse(plan)
			return len(used) == len(ports) && !slices.ContainsFunc(ports, func(port string) bool { return !used["n1/"+port] })
		})
	}

	agent := b.start(words("railyard agent --name n1 --interval 20ms --heartbeat 100ms", "--root", tree.Root, "--server", "unix://"+b.path("socket"))...)
	server := b.startServer()
	awaitPorts("an agent that started before its server", "mlx4_0:1", "mlx4_0:2", "mlx4_1:1", "mlx4_1:2")

	tree.SetState("mlx4_1:1", topology.Down)
	awaitPorts("a port to go down", "mlx4_0:1", "mlx4_0:2", "mlx4_1:2")
	b.run(words("railyard node drain n1 mlx4_0:2 --reason", "bad cable")...)

	b.end(server, syscall.SIGKILL)
	tree.SetState("mlx4_1:1", topology.Active)
	server = b.startServer()
	awaitPorts("a port that returned while the server was dead", "mlx4_0:1", "mlx4_1:1", "mlx4_1:2")
	if why := b.run(words("railyard explain --hosts n1 --rank 0 --device mlx4_0:2")...); !strings.Contains(why, "bad cable") {
		t.Errorf("the drain's reason is not in:\n%s", why)
	}

	if status := b.end(server, syscall.SIGTERM); status != 0 {
		t.Errorf("the server left with status %d", status)
	}
	b.must(os.RemoveAll(b.path("data")))
	b.startServer()
	awaitPorts("a server that lost its data", "mlx4_0:1", "mlx4_0:2", "mlx4_1:1", "mlx4_1:2")

	if status := b.end(agent, syscall.SIGTERM); status != 0 {
		t.Errorf("the agent left with status %d", status)
	}
	b.await("the node to go stale", func() bool {
		plan, err := c.Plan(t.Context(), registrytest.Job(t, "n1"))
		return err == nil && slices.Equal(plan.Stale, []string{"n1"})
	})
}

func TestTheServerRefusesToStartWrongly(t *testing.T) {
	t.Parallel()
	b := newBench(t, library{})
	b.startServer()
	b.write("site.toml", "[[rule]]\nexclud = true\n")
	for flags, want := range map[string]struct {
		status int
		says   string
	}{
		"--listen unix://socket --data other":                  {1, "another server is listening"},
		"--listen unix://second --data data":                   {1, "another railyardd is using data"},
		"--listen unix://second --data node.xml":               {1, "node.xml"},
		"--listen unix://second --data other --site site.toml": {1, "exclud"},
		"--listen unix://second --data other --site absent":    {1, "absent"},
		"--listen unix://second --data other --no-such-flag":   {2, "--no-such-flag"},
		"--listen unix://second --data other surplus":          {2, "surplus"},
		"--listen second --data other":                         {2, "unix://PATH"},
	} {
		if _, stderr, status := b.try(append([]string{testenv.Railyardd(t)}, words(flags)...)...); status != want.status || !strings.Contains(stderr, want.says) {
			t.Errorf("%s: status %d and %q, want %v", flags, status, stderr, want)
		}
	}
	b.run("railyard", "node", "list")
}

func TestTheServerAppliesItsSiteFile(t *testing.T) {
	t.Parallel()
	b := newBench(t, library{})
	server := b.startServer()
	b.run(words("railyard node register --name n1 --topology", testenv.Example(registrytest.DualRail))...)
	b.end(server, syscall.SIGTERM)

	b.write("site.toml", "[[rule]]\nports = \"mlx4_1\"\nexclude = true\nreason = \"Lustre\"\n")
	b.startServer("--site", "site.toml")
	if why := b.run(words("railyard explain --hosts n1 --rank 0 --device mlx4_1")...); !strings.Contains(why, "Lustre") {
		t.Errorf("a node from before the site file is explained as:\n%s", why)
	}
}
