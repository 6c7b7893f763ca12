package slurm

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/railyard-hpc/railyard/internal/node/rank"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/explain"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

func TestPlanExplainExecAndTheHookAgree(t *testing.T) {
	var hosts []*host
	for _, cards := range [][]int{{0}, {0, 0}, {0, 2}, {0, 1, 3}, {0, 1, 2, 3}, {0, 0, 2, 2, 2, 3}} {
		node := machines.New(2, 2, 3)
		for _, numa := range cards {
			machines.AddCard(node, numa, 1+len(cards)%2, machines.Gen3x16)
		}
		hosts = append(hosts, newHost(t, "n1", node))
	}
	job := 0
	rapid.Check(t, func(rt *rapid.T) {
		h := hosts[rapid.IntRange(0, len(hosts)-1).Draw(rt, "machine")]
		job++
		h.prolog(job)
		defer func() { testenv.Must(t, h.epilog(job)) }()
		node, err := h.Spool.Node(h.Root)
		testenv.Must(t, err)
		tasks := rapid.IntRange(2, len(node.Cores)).Draw(rt, "tasks")
		by := rapid.SampledFrom([]mapping.Object{mapping.Core, mapping.Socket, mapping.NUMA}).Draw(rt, "mapping")
		policy := rapid.SampledFrom([]placement.Policy{placement.Auto, placement.Local, placement.Nearest}).Draw(rt, "policy")
		plan, err := placement.Solve(t.Context(), placement.Job{
			Hosts:   []mapping.Host{{Name: "n1", Slots: tasks}, {Name: "n2", Slots: tasks}},
			Mapping: mapping.Spec{MapBy: mapping.MapBy{Object: by}, BindTo: mapping.BindTo{Object: mapping.Core}},
			Options: placement.Options{Policy: policy},
		}, []*topology.Node{node, node})
		testenv.Must(t, err)
		layout := &plan.Layouts[0]
		var cpus, locals []int
		for local, seat := range layout.Seats {
			cpus, locals = append(cpus, seat.CPUs.First()), append(locals, local)
		}

		for _, local := range rapid.Permutation(locals).Draw(rt, "order") {
			seat, wish := &layout.Seats[local], "RAILYARD_POLICY="+string(policy)
			env, err := h.task(seat.CPUs, append(taskEnv(job, 0, local, cpus), wish)...)
			testenv.Must(t, err)

			mpirun := testenv.Getenv(strings.Fields(fmt.Sprintf(`OMPI_COMM_WORLD_RANK=%d OMPI_COMM_WORLD_LOCAL_RANK=%[1]d OMPI_COMM_WORLD_SIZE=%d
				OMPI_COMM_WORLD_LOCAL_SIZE=%d OMPI_MCA_rmaps_base_mapping_policy=%s OMPI_MCA_hwloc_base_binding_policy=core %s`, local, 2*tasks, tasks, by, wish))...)
			r := rank.Request{Host: "n1", Node: node, CPUs: seat.CPUs, Configured: mpirun, LedgerDir: h.Proc}
			r.Identity, err = rank.Identify(mpirun)
			testenv.Must(t, oneLine(err, r.Read(mpirun, r.Launcher)))
			byExec, err := rank.Decide(t.Context(), r)
			testenv.Must(t, err)

			want := strings.Join(layout.PortNames(seat), ",")
			if hook, exec := testenv.Getenv(env...)(ucx), strings.Join(byExec.Ports, ","); hook != want || exec != want {
				rt.Fatalf("rank %d: the plan has %s, the hook %s and exec %s", local, want, hook, exec)
			}
		}
		asked := rapid.SampledFrom(locals).Draw(rt, "rank to explain")
		planned, err := explain.Rank(plan, asked, "")
		testenv.Must(t, err)
		if diff := cmp.Diff(planned.Ports, h.explain(job, Question{Rank: asked}).Ports); diff != "" {
			rt.Fatal(diff)
		}
	})
}

func TestExecUnderSrunReplacesTheHooksRecord(t *testing.T) {
	h := newHost(t, "n1", twoRails())
	h.prolog(1)
	h.expect(bothRails, 1, 0, apart, running)
	getenv := testenv.Getenv(append(taskEnv(1, 0, 0, apart), running)...)
	r := rank.Request{Host: "n1", Configured: getenv, LedgerDir: h.Proc}
	var errNode, errIdentity error
	r.Node, errNode = h.Spool.Node(h.Root)
	r.Identity, errIdentity = rank.Identify(getenv)
	r.CPUs, r.Options.Exclude = r.Bindings[0], []string{"mlx5_0"}
	_, err := Task{Spool: h.Spool, Root: h.Root, Getenv: getenv}.Exec(t.Context(), r)
	testenv.Must(t, oneLine(errNode, errIdentity, err))
	if got := h.explain(1, Question{}).Summary; !strings.Contains(got, "It gets mlx5_1:1") || !strings.Contains(got, "'railyard exec'") {
		t.Errorf("got %s", got)
	}
	if got := fmt.Sprint(h.load()); got != "map[mlx5_1:1:2]" {
		t.Errorf("the load is %s", got)
	}
}
