package registry

import (
	"fmt"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

func TestHostsThatAreDrainedTogetherStayAlike(t *testing.T) {
	now := time.Unix(1_800_000_000, 0)
	f := Registry{Store: &Memory{}, Now: func() time.Time { return now }}
	node := machines.New(2, 1, 2)
	machines.AddCard(node, 0, 2, machines.Gen4x16)
	var job placement.Job
	for i := range 100 {
		name := fmt.Sprint("n", i)
		job.Hosts, now = append(job.Hosts, mapping.Host{Name: name}), now.Add(time.Millisecond)
		_, err := f.Register(t.Context(), name, &topology.Machine{Node: node}, now)
		testenv.Must(t, err)
		testenv.Must(t, f.Drain(t.Context(), name, "mlx5_0:1", "leaf switch upgrade", "root"))
	}
	plan, err := f.Draft(t.Context(), job)
	testenv.Must(t, err)
	if len(plan.Layouts) != 1 {
		t.Errorf("the plan has %d layouts; want 1", len(plan.Layouts))
	}
}
