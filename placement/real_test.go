package placement_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

func portsInUse(plan *placement.Plan) string {
	var names []string
	layout := &plan.Layouts[0]
	for p, load := range layout.Loads() {
		if load > 0 {
			names = append(names, layout.Node.Ports()[p].Name())
		}
	}
	return strings.Join(names, " ")
}

func TestDefaultPlansOnRealMachines(t *testing.T) {
	// The machines that have a trap for the default plan, and the ports that it should use.
	traps := map[string]string{
		"aws-p6-v2":     "rdmap79s0:1 rdmap80s0:1 rdmap96s0:1 rdmap97s0:1 rdmap113s0:1 rdmap114s0:1 rdmap132s0:1 rdmap133s0:1",
		"azure-hbv4-v2": "mlx5_ib0:1",
		"bonobo-v1":     "mlx4_0:1",
		"dancharia-v1":  "mlx4_1:1",
		"multiport-v1":  "mlx4_0:2",
		"sirocco-v1":    "mlx4_0:1",
		"turin-h200-v2": "mlx5_4:1 mlx5_5:1",
		"ulna-v1":       "mlx5_0:1 mlx5_3:1",
		"wolf-v1":       "hfi1_0:1 hfi1_1:1",
	}
	files, _ := filepath.Glob(filepath.Join(testenv.Topologies(t), "real", "*.xml"))
	if len(files) == 0 {
		t.Fatal("no real machines")
	}
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), ".xml")
		t.Run(name, func(t *testing.T) {
			node := load(t, file)
			if node.IOUnknown {
				t.Skip("the export has no I/O devices")
			}
			// Some were exported from a cgroup of one CPU.
			node.Allowed = node.CPUs()
			plan := solve(t, placement.Job{}, node)
			if want, trapped := traps[name]; trapped && portsInUse(plan) != want {
				t.Errorf("the plan uses %s; want %s", portsInUse(plan), want)
			}
			solve(t, placement.Job{Mapping: mapping.Spec{Ranks: 1}}, node)
			solve(t, placement.Job{Mapping: mapping.Spec{MapBy: mapping.MapBy{Object: mapping.Rail}}}, node)
			if len(node.GPUs) > 0 {
				plan = solve(t, placement.Job{Options: placement.Options{GPUsPerRank: 1}}, node)
				checkGPUsStayOnTheirSocket(t, plan)
				if len(node.Cores) >= len(node.GPUs) {
					checkOwnCores(t, plan)
				}
			}
		})
	}
}

// checkGPUsStayOnTheirSocket fails if a rank crosses sockets although its GPU's has a usable card.
func checkGPUsStayOnTheirSocket(t *testing.T, plan *placement.Plan) {
	t.Helper()
	for rank := range plan.Ranks() {
		node := rank.Layout.Node
		sockets := node.SocketsOf(node.GPUs[rank.GPUs[0]].Attachment)
		beside := func(port topology.PortRef) bool { return slices.Equal(node.SocketsOf(port.Card.Attachment), sockets) }
		for p, port := range node.Ports() {
			if rank.Layout.Unusable[p] == "" && beside(port) && !beside(node.Ports()[rank.Ports[0]]) {
				t.Errorf("rank %d has %v, although %s is on its GPU's socket", rank.Number, rank.Layout.PortNames(rank.Seat), port.Name())
			}
		}
	}
}
