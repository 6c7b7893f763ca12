package placement_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/internal/discover/hwloc"
	"github.com/railyard-hpc/railyard/internal/text/textfile"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/explain"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// tester is what *testing.T and *rapid.T share.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

func load(t testing.TB, path string) *topology.Node {
	t.Helper()
	data, err := textfile.Read(path)
	if err != nil {
		t.Fatal(err)
	}
	machine, err := hwloc.Parse(data)
	if err != nil {
		t.Fatal(err)
	}
	return machine.Node
}

func byCore(ranks int, mapBy mapping.Object) mapping.Spec {
	return mapping.Spec{Ranks: ranks, MapBy: mapping.MapBy{Object: mapBy}, BindTo: mapping.BindTo{Object: mapping.Core}}
}

// attempt plans a job on hosts n1, n2 and so on, unless it names its own.
func attempt(job placement.Job, nodes ...*topology.Node) (*placement.Plan, error) {
	for i := len(job.Hosts); i < len(nodes); i++ {
		job.Hosts = append(job.Hosts, mapping.Host{Name: fmt.Sprintf("n%d", i+1)})
	}
	return placement.Solve(context.Background(), job, nodes)
}

// solve returns a plan that has passed the checker.
func solve(t tester, job placement.Job, nodes ...*topology.Node) *placement.Plan {
	t.Helper()
	plan, err := attempt(job, nodes...)
	if err != nil {
		t.Fatalf("cannot plan: %v", err)
	}
	check(t, plan)
	return plan
}

// portsOf writes each rank's ports, such as "mlx5_0:1 mlx5_0:1+mlx5_1:1".
func portsOf(plan *placement.Plan) string {
	var ranks []string
	for rank := range plan.Ranks() {
		ranks = append(ranks, strings.Join(rank.Layout.PortNames(rank.Seat), "+"))
	}
	return strings.Join(ranks, " ")
}

// check holds for every plan, whatever the machine and the job.
func check(t tester, plan *placement.Plan) {
	t.Helper()
	count := 0
	for rank := range plan.Ranks() {
		if rank.Number != count || rank.CPUs.IsEmpty() || !rank.Layout.Node.Allowed.Covers(rank.CPUs) {
			t.Fatalf("rank %d is number %d on CPUs %q", count, rank.Number, rank.CPUs)
		}
		count++
		if fault := portFault(plan, rank); fault != "" {
			t.Fatalf("rank %d with ports %v: %s", rank.Number, rank.Layout.PortNames(rank.Seat), fault)
		}
		if fault := verdictFault(plan, rank); fault != "" {
			t.Fatalf("rank %d with ports %v: %s", rank.Number, rank.Layout.PortNames(rank.Seat), fault)
		}
	}
	if count != plan.Size() {
		t.Fatalf("%d ranks of %d", count, plan.Size())
	}
	explanation, err := explain.Rank(plan, count-1, "")
	if err != nil {
		t.Fatalf("cannot explain: %v", err)
	}
	for _, port := range explanation.Ports {
		if strings.Contains(port.Detail, "%!") || (port.Fix == "") != (port.Reason == placement.Chosen) {
			t.Fatalf("poor explanation: %+v", port)
		}
	}
}

func portFault(plan *placement.Plan, rank placement.Rank) string {
	ports := rank.Layout.Node.Ports()
	if len(rank.Ports) < len(plan.Fabrics) || len(rank.Ports) > plan.PortsPerRank {
		return fmt.Sprintf("want %d to %d ports", len(plan.Fabrics), plan.PortsPerRank)
	}
	for i, p := range rank.Ports {
		port := ports[p]
		switch {
		case !port.Alive() || port.Drain != nil || port.ExcludedBy != "" || port.Fabric.Network != plan.Network:
			return port.Name() + " is not usable"
		case slices.Contains(rank.Ports[:i], p):
			return port.Name() + " stands twice"
		case i > 0 && rank.Verdicts[p].Distance.OrFarthest() < rank.Verdicts[rank.Ports[i-1]].Distance.OrFarthest():
			return "the nearest is not first"
		}
	}
	if len(plan.Fabrics) < 2 {
		return ""
	}
	isOn := func(plane topology.Fabric) func(int) bool {
		return func(p int) bool {
			f := ports[p].Fabric
			return plane.Name != "" && f.Name == plane.Name || plane.Name == "" && f.SubnetPrefix == plane.SubnetPrefix && f.IPSubnet == plane.IPSubnet
		}
	}
	for _, plane := range plan.Fabrics {
		if !slices.ContainsFunc(rank.Ports, isOn(plane)) {
			return "no port on " + plane.String()
		}
	}
	if !isOn(plan.Fabrics[0])(rank.Ports[rank.Home]) {
		return "the home is not on the first plane"
	}
	if len(plan.Fabrics) == 1 && rank.Preferred != rank.Home {
		return "the preferred port is not the home"
	}
	return ""
}

func verdictFault(plan *placement.Plan, rank placement.Rank) string {
	node := rank.Layout.Node
	var farthest float64
	for _, p := range rank.Ports {
		farthest = max(farthest, plannedDistance(node, rank.CPUs, node.Ports()[p].Card))
	}
	for p, port := range node.Ports() {
		verdict := rank.Verdicts[p]
		distance := plannedDistance(node, rank.CPUs, port.Card)
		byDistance := len(plan.Fabrics) == 1 && verdict.Cause != placement.CauseFarFromGPU && verdict.Cause != placement.CauseSlow
		switch reason := verdict.Cause.Reason(); {
		case (reason == placement.Chosen) != slices.Contains(rank.Ports, p),
			(reason == placement.Down) == port.Alive(),
			verdict.Distance.Known() != port.Card.LocalityKnown(),
			verdict.Distance.Known() && !near(float64(verdict.Distance), distance),
			byDistance && reason == placement.TooFar && distance <= farthest,
			byDistance && (reason == placement.Busier || reason == placement.NoBetter) && distance > farthest+1e-6:
			return fmt.Sprintf("%s at %v has the verdict %+v", port.Name(), distance, verdict)
		}
	}
	return ""
}
