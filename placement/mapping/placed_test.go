package mapping

import (
	"fmt"
	"testing"

	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement/cpuset"
)

func TestPlacedHostsShareAShapeOnlyWhenAlike(t *testing.T) {
	node := machines.New(1, 1, 4)
	var placed Placed
	for rank, cpus := range []cpuset.Set{cpuset.Of(0), node.CPUs(), cpuset.Of(0)} {
		placed.Add(fmt.Sprint("n", rank), ShapeOf(node, node.CPUs(), []cpuset.Set{cpus}), Ranks{}.Append(rank))
	}
	result := placed.Result()
	if result.Spec.Ranks != 3 || len(result.Shapes) != 2 || result.Hosts[1].Shape != 1 || result.Hosts[2].Shape != 0 {
		t.Fatalf("got %+v", result)
	}
	if !result.Shapes[0].Bindings[0].Bound || result.Shapes[1].Bindings[0].Bound {
		t.Errorf("only the rank on CPU 0 is bound, but got %+v", result.Shapes)
	}
}
