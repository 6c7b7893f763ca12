package slurm

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/internal/node/rank"
	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/topology"
)

func TestWhenTasksAreNarrowed(t *testing.T) {
	for _, c := range []struct {
		env, want string
		outcome   rank.Outcome
	}{
		{"", bothRails, rank.Spread},
		{"OMPI_COMM_WORLD_RANK=5", bothRails, rank.Spread},
		{"RAILYARD_PORTS_PER_RANK=2", "mlx5_0:1,mlx5_1:1 mlx5_1:1,mlx5_0:1", rank.Spread},
		{"UCX_NET_DEVICES=all", "all all", rank.Spread},
		{"UCX_TLS=rc_x,sm", bothRails, rank.Spread},
		{"UCX_TLS=^tcp", bothRails, rank.Spread},
		{"UCX_TLS=tcp,sm,self", "- -", rank.NoVerbs},
		{"UCX_TLS=^ib", "- -", rank.NoVerbs},
		{"SLURM_STEP_ID=", "- -", rank.BatchScript},
		{"SLURM_GTIDS=0,1", bothRails, rank.Spread},
		{"SLURM_STEP_ID=-5", "- -", rank.BatchScript},
		{"SLURM_STEP_ID=4294967290", "- -", rank.BatchScript},
		{"SLURM_STEP_NUM_NODES=1 SLURM_STEP_NUM_TASKS=2", "- -", rank.OneHost},
		{"RAILYARD_POLICY=observe", "- -", rank.Spread},
		{"RAILYARD_POLICY=OFF", "- -", rank.OptedOut},
	} {
		h := newHost(t, "n1", twoRails())
		h.prolog(1)
		h.expect(c.want, 1, 0, apart, strings.Fields(c.env)...)
		if steps := Steps(h.leases(1)); len(steps) != 1 || steps[0].Outcome != c.outcome {
			t.Errorf("%s: recorded %+v, want %s", c.env, steps, c.outcome)
		}
	}
}

func TestAJobPicksAPolicy(t *testing.T) {
	h := newHost(t, "n1", twoRails())
	h.prolog(1)
	h.expect("mlx5_0:1 mlx5_0:1", 1, 0, []int{0, 1}, "RAILYARD_POLICY=local")
	_, err := h.task(cpuset.Of(0), append(taskEnv(1, 1, 0, apart), "RAILYARD_POLICY=fast")...)
	mustSay(t, err, "use auto, local, nearest, observe or off")
	if steps := Steps(h.leases(1)); steps[1].Outcome != rank.Failed || !strings.Contains(steps[1].Detail, `"fast"`) {
		t.Errorf("recorded %+v", steps)
	}
}

func TestUnboundTasksOnAPartOfTheNodeAreBalanced(t *testing.T) {
	h := newHost(t, "n1", twoRails())
	h.prolog(1)
	loads := map[string]int{}
	for local := range 4 {
		env, err := h.task(cpuset.Of(7, 8), append(taskEnv(1, 0, local, make([]int, 4)), "SLURM_CPU_BIND_TYPE=none", "SLURM_CPU_BIND_LIST=")...)
		testenv.Must(t, err)
		loads[testenv.Getenv(env...)(ucx)]++
	}
	if loads["mlx5_0:1"] != 2 || loads["mlx5_1:1"] != 2 {
		t.Errorf("got %v", loads)
	}
}

func TestListsInFilesAreLeftAlone(t *testing.T) {
	const openIB = "OMPI_MCA_btl_openib_if_include"
	for _, c := range []struct{ file, text, variable, want string }{
		{"etc/ucx/ucx.conf", "[Site]\r\nUCX_NET_DEVICES = mlx5_1:1\r\n", ucx, "- -"},
		{"etc/ucx/ucx.conf", "#UCX_NET_DEVICES=mlx5_1:1\n; UCX_TLS=tcp", ucx, bothRails},
		{"etc/ucx/ucx.conf", "UCX_NET_DEVICES=mlx5_1:1", openIB, bothRails},
		{"home/ucx.conf", "\ufeffUCX_TLS=tcp", openIB, "- -"},
		{"opt/ucx/etc/ucx/ucx.conf", "UCX_NET_DEVICES=mlx5_1:1", ucx, "- -"},
		{"home/.openmpi/mca-params.conf", "btl_openib_if_exclude = mlx5_1", openIB, "- -"},
	} {
		h := newHost(t, "n1", twoRails())
		h.prolog(1)
		h.tree.Write(c.file, c.text)
		if got := h.step(c.variable, 1, 0, apart, "HOME="+h.Root+"/home", "LD_LIBRARY_PATH=/lib:"+h.Root+"/opt/ucx/lib"); got != c.want {
			t.Errorf("%s with %q: %s is %s, want %s", c.file, c.text, c.variable, got, c.want)
		}
	}
}

func fourRails() *topology.Node {
	node := machines.New(2, 1, 8)
	for _, numa := range []int{0, 0, 1, 1} {
		machines.AddCard(node, numa, 1, machines.Gen3x16)
	}
	return node
}

const storage = "[[rule]]\nports = \"mlx5_3\"\nexclude = true\n"

func TestALoneTaskLosesOnlyUnusablePorts(t *testing.T) {
	h := newHost(t, "n1", fourRails())
	h.prolog(1)
	h.expect("-", 1, 0, []int{0})
	h.site += storage
	testenv.Must(t, h.epilog(1))
	h.prolog(2)
	env, err := h.task(cpuset.Of(0), taskEnv(2, 0, 0, []int{0})...)
	testenv.Must(t, err)
	if get := testenv.Getenv(env...); get(ucx) != "mlx5_0:1,mlx5_1:1,mlx5_2:1" || get("UCX_MAX_RNDV_RAILS")+get("OMPI_MCA_btl_openib_ignore_locality") != "" {
		t.Errorf("got %q", env)
	}

	// If it calls srun, the list is not taken for the user's.
	inherited := slices.DeleteFunc(env, func(pair string) bool { return strings.HasPrefix(pair, "SLURM") })
	h.expect("mlx5_0:1 mlx5_2:1", 2, 1, apart, append(inherited, "RAILYARD_PORTS_PER_RANK=1")...)
	h.expect("- -", 2, 2, apart, append(inherited, "RAILYARD_POLICY=off")...)
	h.expect("mine mine", 2, 3, apart, append(inherited, ucx+"=mine")...)
}

func TestTheRemoteFactorCanBeSet(t *testing.T) {
	h, together := newHost(t, "n1", twoRails()), []int{0, 1}
	h.prolog(1, "SLURM_JOB_CPUS_PER_NODE=16(x2)")
	h.expect(bothRails, 1, 0, together, "RAILYARD_PORTS_PER_RANK=1")
	h.expect("mlx5_0:1 mlx5_0:1", 1, 1, together, "RAILYARD_PORTS_PER_RANK=1", "RAILYARD_REMOTE_FACTOR=0.5")
	_, err := h.task(cpuset.Of(0), append(taskEnv(1, 2, 0, together), "RAILYARD_REMOTE_FACTOR=0,7")...)
	mustSay(t, err, `RAILYARD_REMOTE_FACTOR is "0,7"; give a number`)
}

func TestAnUndeclaredFabricIsNotSpreadOver(t *testing.T) {
	h := newHost(t, "n1", fourRails())
	h.site = ""
	h.tree.SetState("mlx5_0:1", topology.Down)
	h.prolog(1)
	h.expect("- -", 1, 0, apart)
	h.site = storage
	h.prolog(2)
	h.expect("mlx5_1:1,mlx5_2:1 mlx5_1:1,mlx5_2:1", 2, 0, apart)
}

func TestPortStatesAreReadAgain(t *testing.T) {
	h := newHost(t, "n1", twoRails())
	h.prolog(1)
	h.tree.SetState("mlx5_0:1", topology.Down)
	h.expect("mlx5_1:1 mlx5_1:1", 1, 0, apart)
	h.tree.SetState("mlx5_1:1", topology.Init)
	h.expect("- -", 1, 1, apart)
}

func TestTasksWithGPUs(t *testing.T) {
	h := newHost(t, "n1", registrytest.Machine(t, "eight-rail-gpu.xml").Node)
	h.prolog(1)
	node, err := h.Spool.Node(h.Root)
	testenv.Must(t, err)
	run := func(step, local int, env ...string) func(string) string {
		env, err := h.task(cpuset.Of(local), append(taskEnv(1, step, local, []int{0, 1, 2, 3, 4, 5, 6, 7}), env...)...)
		testenv.Must(t, err)
		return testenv.Getenv(env...)
	}
	taken := map[string]bool{}
	for local := range 8 {
		// Backwards, with every task on the first socket, and numbered from 0 as in a cgroup.
		gpu := node.GPUs[7-local]
		get := run(0, local, fmt.Sprint("SLURM_STEP_GPUS=", gpu.Index), "CUDA_VISIBLE_DEVICES=0")
		port := lists.Where(node.Ports(), func(p topology.PortRef) bool { return p.Name() == get(ucx) })
		if len(port) != 1 || taken[get(ucx)] || !slices.Equal(port[0].Card.Bridges[:2], gpu.Bridges[:2]) {
			t.Errorf("GPU %d got %q, want a port of its own behind the same switch", gpu.Index, get(ucx))
		}
		if taken[get(ucx)] = true; get("CUDA_VISIBLE_DEVICES") != "0" || get("CUDA_DEVICE_ORDER")+get("NCCL_IB_HCA") != "" {
			t.Error("the hook changed the task's GPUs or NCCL's devices")
		}
	}
	answer, err := Explain(h.leases(1), Question{Rank: 0})
	if testenv.Must(t, err); !strings.Contains(answer.Summary, "GPU 7") {
		t.Errorf("got %s", answer.Summary)
	}

	// Slurm's number for a slice of a GPU is no position, and on such a node neither is that of a whole one.
	if got := run(8, 0, "SLURM_STEP_GPUS=3", "CUDA_VISIBLE_DEVICES=MIG-5c89852c")(ucx); got != "" {
		t.Errorf("a task with a slice got %s", got)
	}
	h.tree.Write("proc/driver/nvidia/capabilities/gpu0/mig/gi1/access", "")
	if got := run(9, 0, "SLURM_STEP_GPUS=7", "CUDA_VISIBLE_DEVICES=0")(ucx); got != "" {
		t.Errorf("a task beside slices got %s", got)
	}
	testenv.Must(t, os.RemoveAll(h.Root+"/proc/driver"))

	several := []string{"SLURM_STEP_GPUS=0,1", "CUDA_VISIBLE_DEVICES=0,1"}
	if got := run(1, 0, several...)(ucx); got != "" {
		t.Errorf("a task with two GPUs got %s", got)
	}
	h.tree.SetState(node.Ports()[0].Name(), topology.Down)
	usable := strings.Join(topology.PortNames(node.Ports()[1:]), ",")
	if get := run(2, 0, several...); get(ucx) != usable || get("NCCL_IB_HCA") != "="+usable {
		t.Errorf("with a port down it got %s and %s", get(ucx), get("NCCL_IB_HCA"))
	}
	if got := run(3, 0, "SLURM_STEP_GPUS=3")("NCCL_IB_HCA"); got != "="+usable {
		t.Errorf("NCCL got %s", got)
	}
	testenv.Must(t, os.Rename(writeFile(t, filepath.Join(h.Root, "new"), "NCCL_IB_HCA=^mlx5_2"), filepath.Join(h.Root, ".nccl.conf")))
	if got := run(4, 0, "HOME="+h.Root)("NCCL_IB_HCA"); got != "" {
		t.Errorf("NCCL got %s beside its own file", got)
	}
}
