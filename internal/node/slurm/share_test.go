package slurm

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/topology"
)

var firstSocket, secondSocket = []int{0, 1, 2, 3}, []int{8, 9, 10, 11}

func portsOf(lists string) string {
	ports := strings.FieldsFunc(lists, func(r rune) bool { return r == ' ' || r == ',' })
	slices.Sort(ports)
	return strings.Join(slices.Compact(ports), " ")
}

func (h *host) expectPorts(want string, job, step int, cpus []int, more ...string) {
	h.Helper()
	if got := portsOf(h.step(ucx, job, step, cpus, more...)); got != want {
		h.Errorf("job %d.%d uses %s, want %s", job, step, got, want)
	}
}

func TestJobsComeAndGo(t *testing.T) {
	h := newHost(t, "n1", twoRails())
	h.prolog(1)
	h.prolog(9, "SLURM_NODELIST=n1") // needs no port
	h.expectPorts("mlx5_1:1", 1, 0, secondSocket)
	h.prolog(2)
	h.expectPorts("mlx5_0:1", 2, 0, firstSocket)
	h.expectPorts("mlx5_1:1", 1, 1, secondSocket)
	h.prolog(3)
	h.expectPorts(bothRails, 3, 0, apart)
	testenv.Must(t, oneLine(h.epilog(3), h.epilog(2)))
	h.expectPorts(bothRails, 1, 2, apart)
}

func TestAJobThatIsAloneLeavesPortsOnlyIfItLeavesHalfTheCores(t *testing.T) {
	for cpus, want := range map[int]string{4: "mlx5_0:1 mlx5_1:1", 8: "mlx5_0:1 mlx5_1:1", 9: "mlx5_0:1 mlx5_1:1 mlx5_2:1 mlx5_3:1"} {
		h := newHost(t, "n1", fourRails())
		h.prolog(1, fmt.Sprintf("SLURM_JOB_CPUS_PER_NODE=%d(x2)", cpus))
		h.expectPorts(want, 1, 0, firstSocket)
		answer, err := Explain(t.Context(), h.leases(1), Question{Device: "mlx5_3"})
		if testenv.Must(t, err); strings.Contains(answer.Ports[0].Detail, "kept for the next job") != (cpus <= 8) {
			t.Errorf("%d CPUs: got %+v", cpus, answer.Ports)
		}
	}
}

func TestAJobOfUnknownSizeIsNotTakenForASmallOne(t *testing.T) {
	h := newHost(t, "n1", twoRails())
	h.prolog(1, "SLURM_JOB_CPUS_PER_NODE=")
	h.expectPorts(bothRails, 1, 0, firstSocket)
}

func TestAPartOfThePortsServesBothSockets(t *testing.T) {
	node := machines.New(2, 4, 2)
	for numa := range 8 {
		machines.AddCard(node, numa, 1, machines.Gen3x16)
	}
	left := portsToLeave(node, node.Ports(), cpuset.Of(0, 2, 4, 6, 8, 10, 12, 14), 8, nil)
	if got := strings.Join(slices.Sorted(maps.Keys(left)), " "); got != "mlx5_2:1 mlx5_3:1 mlx5_6:1 mlx5_7:1" {
		t.Errorf("the job leaves %s, want two ports of each socket", got)
	}
}

func TestASecondJobTakesTheIdleRail(t *testing.T) {
	h := newHost(t, "n1", twoRails())
	h.prolog(1)
	h.expectPorts("mlx5_1:1", 1, 0, []int{8, 9}, "RAILYARD_POLICY=local")
	h.prolog(2)
	h.expectPorts("mlx5_0:1", 2, 0, []int{10, 11}, "RAILYARD_POLICY=local")
	answer, err := Explain(t.Context(), h.leases(2), Question{Rank: 1, Device: "mlx5_1"})
	if testenv.Must(t, err); answer.Ports[0].Reason != placement.Busier || !strings.Contains(answer.Ports[0].Detail, "left to job 1") {
		t.Errorf("got %+v", answer.Ports)
	}
}

func TestJobsOnBothSocketsEachGetAPortOnBoth(t *testing.T) {
	h := newHost(t, "n1", fourRails())
	h.prolog(1)
	h.prolog(2)
	h.expect("mlx5_0:1 mlx5_2:1", 1, 0, apart)
	h.expect("mlx5_1:1 mlx5_3:1", 2, 0, []int{1, 9})
}

func TestAStepKeepsItsChoiceWhenAJobArrivesAmongItsTasks(t *testing.T) {
	h := newHost(t, "n1", twoRails())
	h.prolog(1)
	_, err := h.task(cpuset.Of(0), taskEnv(1, 0, 0, apart)...)
	testenv.Must(t, err)
	h.prolog(2)
	h.expect(bothRails, 1, 0, apart)
}

func TestJobsThatStartTogetherDoNotMeet(t *testing.T) {
	h := newHost(t, "n1", fourRails())
	var lists [4][2]string
	var tasks sync.WaitGroup
	for job := range lists {
		h.prolog(job + 1)
	}
	for job := range lists {
		for local := range lists[job] {
			tasks.Go(func() {
				cpus := []int{2 * job, 2*job + 1}
				env, _ := h.task(cpuset.Of(cpus[local]), taskEnv(job+1, 0, local, cpus)...)
				lists[job][local] = testenv.Getenv(env...)(ucx)
			})
		}
	}
	tasks.Wait()
	all := ""
	for _, job := range lists {
		if all += " " + job[0]; job[0] != job[1] || strings.Contains(job[0], ",") {
			t.Errorf("got %v, want one port for each job", lists)
		}
	}
	if portsOf(all) != "mlx5_0:1 mlx5_1:1 mlx5_2:1 mlx5_3:1" {
		t.Errorf("got %v", lists)
	}
}

// Jobs choose in turn and take all that they may. With a port for each CPU, none need share, whatever the order.
func TestSharesNeverOverlapWhilePortsSuffice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sizes := rapid.SliceOfN(rapid.IntRange(1, 3), 2, 5).Draw(t, "CPUs")
		node, jobs := machines.New(2, 1, 8), make([]rival, len(sizes))
		for i, size := range sizes {
			jobs[i] = rival{job: registry.JobID(i + 1), cpus: size}
			for range size + rapid.IntRange(0, 1).Draw(t, "more cards") {
				machines.AddCard(node, rapid.IntRange(0, 1).Draw(t, "NUMA node"), 1, machines.Gen3x8)
			}
		}
		for _, i := range rapid.SliceOfN(rapid.IntRange(0, len(jobs)-1), 1, 12).Draw(t, "steps") {
			rivals := slices.Delete(slices.Clone(jobs), i, i+1)
			left := portsToLeave(node, node.Ports(), cpuset.Of(rapid.IntRange(0, 15).Draw(t, "CPU")), jobs[i].cpus, rivals)
			jobs[i].ports = slices.DeleteFunc(topology.PortNames(node.Ports()), func(name string) bool { return left[name] != 0 })
			for _, r := range rivals {
				if len(jobs[i].ports) < jobs[i].cpus || slices.ContainsFunc(r.ports, func(name string) bool { return left[name] == 0 }) {
					t.Fatalf("%+v", jobs)
				}
			}
		}
	})
}

func TestAFalseClaimLeavesOthersTheirShare(t *testing.T) {
	for _, text := range []string{`{"ports":["mlx5_0:1","mlx5_1:1","mlx5_2:1","mlx5_3:1"]}`, "\x00garbage", strings.Repeat("[", 1<<20)} {
		h := newHost(t, "n1", fourRails())
		h.prolog(1)
		writeFile(t, h.job(liveJobs, 1).path(claimFile), text)
		h.prolog(2)
		h.expectPorts("mlx5_2:1 mlx5_3:1", 2, 0, secondSocket)
		if got := fmt.Sprint(h.leases(1)[0].State); got != "held" {
			t.Errorf("the lease is %s", got)
		}
	}
}
