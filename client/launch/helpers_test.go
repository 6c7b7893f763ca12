package launch_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/client/launch"
	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// node has two sockets of 24 cores, and that many cards on each, named by a pattern such as mlx5_%d.
func node(network topology.Network, names string, perSocket int) *topology.Node {
	n := machines.New(2, 1, 24)
	for i := range 2 * perSocket {
		port := &machines.AddCard(n, i/perSocket, 1, 100).Ports[0]
		port.Device, port.Fabric = fmt.Sprintf(names, i), topology.Fabric{Network: network}
	}
	return n
}

func dualRail() *topology.Node { return node(topology.InfiniBand, "mlx5_%d", 1) }

func eachPort(n *topology.Node, change func(int, *topology.Port)) *topology.Node {
	for i, port := range n.Ports() {
		change(i, port.Port)
	}
	return n
}

func onDriver(n *topology.Node, driver string) *topology.Node {
	return eachPort(n, func(_ int, port *topology.Port) { port.Driver = driver })
}

// drained drains the ports at those positions.
func drained(n *topology.Node, positions ...int) *topology.Node {
	for _, p := range positions {
		n.Ports()[p].Drain = &topology.Drain{Reason: "bad cable"}
	}
	return n
}

// valueOf returns "" for a variable that is not set.
func valueOf(variables []launch.Variable, name string) string {
	for _, variable := range variables {
		if variable.Name == name {
			return variable.Value
		}
	}
	return ""
}

func withGPUs(n *topology.Node, vendor topology.GPUVendor) *topology.Node {
	for i := range 2 {
		attachment := topology.Attachment{PCI: fmt.Sprintf("0000:%d0:00.0", i+8), NUMA: []int{i}}
		n.GPUs = append(n.GPUs, topology.GPU{Attachment: attachment, Vendor: vendor, Index: i})
	}
	return n
}

func onePerSocket() mapping.Spec {
	return mapping.Spec{MapBy: mapping.MapBy{Object: mapping.Socket, PerObject: 1}, BindTo: mapping.BindTo{Object: mapping.Core}}
}

// solve plans on the hosts n1, n2 and so on.
func solve(t interface{ Fatal(...any) }, spec mapping.Spec, options placement.Options, nodes ...*topology.Node) *placement.Plan {
	job := placement.Job{Mapping: spec, Options: options}
	for i := range nodes {
		job.Hosts = append(job.Hosts, mapping.Host{Name: fmt.Sprint("n", i+1)})
	}
	plan, err := placement.Solve(context.Background(), job, nodes)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func library(t *testing.T, name string) launch.Settings {
	t.Helper()
	parsed, err := launch.ParseLibrary(name)
	if err != nil {
		t.Fatal(err)
	}
	return launch.Settings{Library: parsed}
}

func write(t *testing.T, format launch.Format, job launch.Job) string {
	t.Helper()
	var text strings.Builder
	if err := launch.Write(&text, format, job); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func running(args ...string) []launch.Program { return []launch.Program{{Args: args}} }
