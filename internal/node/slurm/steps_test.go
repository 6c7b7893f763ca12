package slurm

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement/cpuset"
)

// running marks a step's tasks as alive, and onePort makes their choice easy to read.
var running = fmt.Sprint("SLURM_TASK_PID=", os.Getpid())

const onePort = "RAILYARD_PORTS_PER_RANK=1"

func portsOf(lists string) string {
	ports := strings.FieldsFunc(lists, func(r rune) bool { return r == ' ' || r == ',' })
	slices.Sort(ports)
	return strings.Join(slices.Compact(ports), " ")
}

func TestASmallJobThatIsAloneGetsEveryRail(t *testing.T) {
	h := newHost(t, "n1", twoRails())
	h.prolog(1, "SLURM_JOB_CPUS_PER_NODE=4(x2)")
	if got := portsOf(h.step(ucx, 1, 0, []int{0, 1, 2, 3})); got != bothRails {
		t.Errorf("got %s", got)
	}
}

func TestOnlyRunningStepsAreLoad(t *testing.T) {
	const first, second = "mlx5_0:1 mlx5_2:1", "mlx5_1:1 mlx5_3:1"
	h := newHost(t, "n1", fourRails())
	h.prolog(1)
	h.prolog(2)
	h.expect(first, 1, 0, apart, onePort)
	h.expect(first, 1, 1, apart, onePort, running)
	h.expect(second, 1, 2, []int{1, 9}, onePort)
	h.expect(second, 2, 0, []int{1, 9}, onePort)
	testenv.Must(t, h.epilog(1))
	h.expect(first, 2, 1, []int{1, 9}, onePort)
}

func TestAStepKeepsItsLoadWhenAnotherStartsAmongItsTasks(t *testing.T) {
	h, together := newHost(t, "n1", fourRails()), []int{0, 1}
	h.prolog(1)
	h.prolog(2)
	_, err := h.task(cpuset.Of(0), append(taskEnv(1, 0, 0, together), onePort, running)...)
	testenv.Must(t, err)
	h.step(ucx, 2, 0, []int{2, 3, 4, 5, 6}, onePort, running)
	h.expect("mlx5_0:1 mlx5_1:1", 1, 0, together, onePort, running)
}

func TestStepsThatStartTogetherLoadThePortsEvenly(t *testing.T) {
	// The cards' links hold a rank up before their ports do, so only a tie-break tells those apart.
	dualPort := machines.New(2, 1, 8)
	machines.AddCard(dualPort, 0, 2, machines.Gen3x8)
	machines.AddCard(dualPort, 1, 2, machines.Gen3x8)
	startTogether(t, newHost(t, "n1", dualPort))
	startTogether(t, newHost(t, "n1", fourRails()))
}

func startTogether(t *testing.T, h *host) {
	const steps = 24
	h.prolog(1)
	h.prolog(2)
	var lists [steps][2]string
	var tasks sync.WaitGroup
	for step := range lists {
		for local, cpu := range apart {
			tasks.Go(func() {
				env, _ := h.task(cpuset.Of(cpu), append(taskEnv(1+step%2, step, local, apart), onePort, running)...)
				lists[step][local] = testenv.Getenv(env...)(ucx)
			})
		}
	}
	tasks.Wait()
	loads := map[string]int{}
	for _, step := range lists {
		loads[step[0]]++
		loads[step[1]]++
	}
	if !slices.Equal(slices.Collect(maps.Values(loads)), []int{12, 12, 12, 12}) {
		t.Errorf("the loads are %v", loads)
	}
}

func TestADamagedStepsFileCostsNoJobItsPorts(t *testing.T) {
	for _, text := range []string{`[{"step":"0"},{"adds":{"mlx5_0:1":1e308,"mlx5_1:1":-5}}]`, "\x00garbage", strings.Repeat("[", 1<<20)} {
		h := newHost(t, "n1", twoRails())
		h.prolog(1)
		h.prolog(2)
		writeFile(t, h.job(liveJobs, 1).path(stepsFile), text)
		for job := 1; job <= 2; job++ {
			if got := h.step(ucx, job, 0, apart); strings.Contains(got, "-") {
				t.Errorf("job %d got %s", job, got)
			}
		}
	}
}
