package placement_test

import (
	"slices"
	"testing"

	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

func TestEachHostIsPlannedAtItsOwnRemoteFactor(t *testing.T) {
	var nodes []*topology.Node
	job := placement.Job{Mapping: byCore(36, mapping.Core)}
	for i, factor := range []float64{1, 0.7, 0.5} {
		nodes, job.Hosts = append(nodes, withRails(200, 0, 1)), append(job.Hosts, mapping.Host{Name: "abc"[i : i+1], Slots: 12})
		nodes[i].RemoteFactor = factor
	}
	for given, want := range map[float64][][]int{0: {{6, 6}, {7, 5}, {8, 4}}, 1: {{6, 6}, {6, 6}, {6, 6}}} {
		job.RemoteFactor = given
		plan, err := placement.Solve(t.Context(), job, nodes)
		if err != nil {
			t.Fatal(err)
		}
		for i, host := range plan.Hosts {
			layout := &plan.Layouts[host.Shape]
			if !slices.Equal(layout.Loads(), want[i]) {
				t.Errorf("given %v, host %s is loaded %v; want %v", given, host.Host, layout.Loads(), want[i])
			}
			var ports [][]int
			for _, seat := range layout.Seats {
				ports = append(ports, seat.Ports)
			}
			if again := plan.Predict(layout, ports).WorstShare; again.String() != layout.Prediction.WorstShare.String() {
				t.Errorf("given %v, host %s is predicted %v, and then %v", given, host.Host, layout.Prediction.WorstShare, again)
			}
		}
	}
}

// The right values are what UCX got on the testbed, scaled: twice the slow port with both, and their sum with a port for each rank.
func TestLibrariesSplitByTheReportedRateAndNotByTheSitesRate(t *testing.T) {
	for _, c := range []struct {
		name     string
		reported topology.Speed
		ranks    int
		total    topology.Speed
	}{
		{"one rank", 100, 1, 100},
		{"two ranks", 100, 2, 100},
		{"three ranks", 100, 3, 150},
		{"a rule in place of a rate that an export lacks", topology.UnknownSpeed, 1, 150},
	} {
		node := withRails(400, 0, 1)
		for i, port := range node.Ports() {
			port.Rate = c.reported
			port.SetRate(topology.Speed(100/(i+1)), "site.toml:1")
		}
		job := placement.Job{Hosts: []mapping.Host{{Name: "a"}, {Name: "b"}}, Mapping: byCore(2*c.ranks, mapping.Core)}
		job.Hosts[0].Slots, job.Hosts[1].Slots, job.RemoteFactor = c.ranks, c.ranks, 1
		plan, err := placement.Solve(t.Context(), job, []*topology.Node{node, node})
		if err != nil {
			t.Fatal(err)
		}
		if got := plan.Layouts[0].Prediction.WorstShare * topology.Speed(c.ranks); got.String() != c.total.String() {
			t.Errorf("%s: the host is predicted to carry %v; want %v", c.name, got, c.total)
		}
	}
}
