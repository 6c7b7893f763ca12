package slurm

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/internal/discover/sysfs"
	"github.com/railyard-hpc/railyard/internal/node/rank"
	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// cabling is the fabric of each port: two InfiniBand planes, and RoCE.
var cabling = map[string]string{"mlx5_0:1": "a", "mlx5_2:1": "a", "mlx5_1:1": "b", "mlx5_3:1": "b", "mlx5_4:1": "e"}

// n2 loses planes. Whatever each node knows, any two tasks must have a live fabric in common.
func TestTasksReachEachOther(t *testing.T) {
	node := fourRails()
	machines.AddCard(node, 0, 1, machines.Gen3x8).Ports[0].Fabric = topology.Fabric{Network: topology.RoCE}
	rule := func(ports, fabric string) string {
		return fmt.Sprintf("[[rule]]\nports = [%s]\nfabric = %q\n", ports, fabric)
	}
	planes := rule(`"mlx5_0", "mlx5_2"`, "a") + rule(`"mlx5_1", "mlx5_3"`, "b")
	hosts := [2]*host{newHost(t, "n1", node), newHost(t, "n2", node)}
	for _, down := range []string{"", "a", "b", "ab"} {
		for port, fabric := range cabling {
			if hosts[1].tree.SetState(port, topology.Active); strings.Contains(down, fabric) {
				hosts[1].tree.SetState(port, topology.Down)
			}
		}
		for _, site := range []string{planes, planes + rule(`"mlx5_4"`, "e")} {
			for _, knows := range []string{"nothing", "a server", "agents", "agents, but n2 is cut off"} {
				lists := startOnBoth(t, hosts, site, knows)
				if !allMeet(lists, down) {
					t.Errorf("with %q down, knowing %s, some of these cannot reach each other: %v", down, knows, lists)
				}
				if knows == "agents" && down == "" && strings.Contains(fmt.Sprint(lists), "mlx5_4") {
					t.Errorf("with agents and all ports up, tasks keep Ethernet: %v", lists)
				}
			}
		}
	}
}

func TestNCCLHasAsManyPortsOnEveryHost(t *testing.T) {
	node, server := registrytest.Machine(t, registrytest.EightRail).Node, newServer(t, "")
	hosts := []*host{newHost(t, "n1", node), newHost(t, "n2", node)}
	for _, h := range hosts {
		h.serve(server)
		machine, err := sysfs.Read(h.Root)
		testenv.Must(t, oneLine(err, server.Report(t.Context(), h.Host, machine, time.Hour)))
	}
	lists := func(job int) (got [2]string) {
		for i, h := range hosts {
			h.prolog(job)
			got[i] = h.step("NCCL_IB_HCA", job, 0, []int{0})
		}
		return got
	}
	if got := lists(1); got != [2]string{"-", "-"} {
		t.Errorf("without a drain NCCL gets %q", got)
	}
	testenv.Must(t, server.Drain(t.Context(), "n2", "mlx5_2", ""))
	if got := lists(2); got[0] != got[1] || strings.Count(got[0], "mlx5_") != 7 || strings.Contains(got[0], "mlx5_2") {
		t.Errorf("with mlx5_2 drained on n2, NCCL gets %q", got)
	}
}

// startOnBoth returns the port lists of each host's tasks, under a library that drives one port.
func startOnBoth(t *testing.T, hosts [2]*host, site, knows string) (lists [2][]string) {
	server := newServer(t, site)
	for _, h := range hosts {
		if h.site, h.Dial = site, nil; knows != "nothing" {
			h.serve(server)
		}
		if machine, err := sysfs.Read(h.Root); strings.HasPrefix(knows, "agents") {
			testenv.Must(t, oneLine(err, server.Report(t.Context(), h.Host, machine, time.Hour)))
		}
	}
	if strings.HasSuffix(knows, "cut off") {
		hosts[1].loseServer()
	}
	for i, h := range hosts {
		_ = h.tryProlog(1) // it may miss the server
		const everyFabric = "mlx5_0:1,mlx5_1:1,mlx5_4:1"
		lists[i] = strings.Fields(strings.ReplaceAll(h.step(ucx, 1, 0, apart, "RAILYARD_MPI=mpich"), "-", everyFabric))
	}
	return lists
}

func allMeet(lists [2][]string, down string) bool {
	on := func(list, fabric string) bool {
		return slices.ContainsFunc(strings.Split(list, ","), func(port string) bool { return cabling[port] == fabric })
	}
	for _, first := range lists[0] {
		for _, second := range lists[1] {
			if !slices.ContainsFunc([]string{"a", "b", "e"}, func(f string) bool { return !strings.Contains(down, f) && on(first, f) && on(second, f) }) {
				return false
			}
		}
	}
	return true
}

func TestHostsWithoutACommonFabricKeepTCP(t *testing.T) {
	first, second, server := newHost(t, "n1", twoRails()), newHost(t, "n2", twoRails()), newServer(t, connected)
	second.tree.SetState("mlx5_0:1", topology.Down)
	second.tree.SetState("mlx5_1:1", topology.Down)
	for _, h := range []*host{second, first} {
		h.serve(server)
		h.prolog(1)
		h.expect("- -", 1, 0, apart)
	}
	if got := Steps(first.leases(1))[0].Outcome; got != rank.Apart {
		t.Errorf("recorded %s", got)
	}
}
