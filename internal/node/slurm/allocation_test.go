package slurm

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

func TestReadAllocation(t *testing.T) {
	for env, want := range map[string]string{
		"SLURM_TASKS_PER_NODE=2(x3),1":                                                                  "2 2 2 1",
		"SLURM_JOB_CPUS_PER_NODE=8,4(x3) SLURM_CPUS_PER_TASK=4":                                         "2 1 1 1",
		"SLURM_JOB_CPUS_PER_NODE=2(x4) SLURM_TASKS_PER_NODE=1 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=1":   "2 2 2 2",
		"SLURM_JOB_CPUS_PER_NODE=2(x4) SLURM_TASKS_PER_NODE=3,3 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=6": "2 2 2 2",
		"":                                    "0 0 0 0",
		"SLURM_TASKS_PER_NODE=2(x3)":          "refused",
		"SLURM_TASKS_PER_NODE=2(x2000000000)": "refused",
		"SLURM_TASKS_PER_NODE=0(x4)":          "refused",
		"SLURM_CPUS_PER_TASK=0":               "refused",
		"SLURM_JOB_NODELIST=n[1":              "refused",
	} {
		got := "refused"
		if a, err := ReadAllocation(testenv.Getenv(strings.Fields("SLURM_JOB_NODELIST=n[1-4] " + env)...)); !errors.Is(err, fault.BadInput) {
			got = ""
			for _, host := range a.Hosts {
				got = strings.TrimSpace(fmt.Sprint(got, " ", host.Slots))
			}
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", env, got, want)
		}
	}
}

// threaded has two sockets of two cores, numbered as many firmwares do: round the sockets, and second threads last.
func threaded() *topology.Node {
	node := machines.New(1, 1, 8)
	node.Sockets = []cpuset.Set{cpuset.Of(0, 2, 4, 6), cpuset.Of(1, 3, 5, 7)}
	node.Cores = []cpuset.Set{cpuset.Of(0, 4), cpuset.Of(2, 6), cpuset.Of(1, 5), cpuset.Of(3, 7)}
	node.NUMA[0].Sockets = []int{0, 1}
	return node
}

const scontrolOutput = `JobId=8 ArrayJobId=7 ArrayTaskId=1 JobName=other
     Nodes=n1 CPU_IDs=0-1 Mem=0 GRES=
JobId=7 ArrayJobId=7 ArrayTaskId=2 JobName=a b
   NumNodes=3 NumCPUs=12
     Nodes=n[1,3] CPU_IDs=2-5 Mem=0 GRES=gpu:2(IDX:0-1)
     Nodes=n2 CPU_IDs=0-1,6-7 Mem=0 GRES=
JobId=9 ArrayJobId=7 ArrayTaskId=3 JobName=other
     Nodes=n2 CPU_IDs=2 Mem=0 GRES=
`

func TestSlurmsCPUNumbersAreNotLinuxs(t *testing.T) {
	ids := parseGiven(scontrolOutput, 7)
	if got := fmt.Sprint(linuxCPUs(threaded(), ids["n1"].cpuIDs), " ", linuxCPUs(threaded(), ids["n2"].cpuIDs), " ", len(ids)); got != "1-2,5-6 0,3-4,7 3" {
		t.Errorf("got %s", got)
	}
}

func TestGPUIndexes(t *testing.T) {
	for field, want := range map[string]string{
		"GRES=gpu:2(IDX:2-3)": "2-3", "GRES=nic:1(IDX:7),gpu:a100:2(IDX:0,3),gpu:v100:1(IDX:5)": "0,3,5",
		"GRES_IDX=gpu(IDX:1)": "1", "GRES=gpu:2(CNT:2)": "", "GRES=gpumem:1(IDX:0)": "", "GRES=gpu:0(IDX:N/A)": "",
	} {
		if got := parseGPUIndexes(field).String(); got != want {
			t.Errorf("%s: got %q, want %q", field, got, want)
		}
	}
}

func TestEachTaskGetsItsCPUs(t *testing.T) {
	for _, c := range []struct {
		tasks, each int
		cpus, want  string
	}{
		{2, 1, "", "0,4 2,6"},
		{2, 2, "1-2,5-6", "2,6 1,5"},
		{2, 2, "", "0,2,4,6 1,3,5,7"},
		{2, 4, "", "0,2,4,6 1,3,5,7"},
		{4, 1, "1-2,5-6", "2 6 1 5"},
		{2, 3, "0-2,4-6", "0,2,4 1,5-6"},
		{3, 1, "1,5", "1,5 1,5 1,5"},
	} {
		cpus, _ := cpuset.Parse(c.cpus)
		hosts, nodes := []mapping.Host{{Name: "n1", Slots: c.tasks, CPUs: cpus}}, []*topology.Node{threaded()}
		result, err := mapping.Map(t.Context(), (&Allocation{CPUsPerTask: c.each}).Fit(mapping.Spec{}, hosts, nodes), hosts, nodes, nil)
		testenv.Must(t, err)
		var got []string
		for _, binding := range result.Shapes[0].Bindings {
			got = append(got, binding.CPUs.String())
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func FuzzAllocation(f *testing.F) {
	f.Add("n[1-3]", "2(x2),1", "4(x3)", scontrolOutput)
	f.Fuzz(func(t *testing.T, hosts, tasks, cpus, shown string) {
		a, err := ReadAllocation(testenv.Getenv("SLURM_JOB_NODELIST="+hosts, "SLURM_TASKS_PER_NODE="+tasks, "SLURM_JOB_CPUS_PER_NODE="+cpus))
		if err == nil && hosts != "" && len(a.Hosts) == 0 {
			t.Error("an allocation without hosts")
		}
		for _, ids := range parseGiven(shown, 7) {
			if node := threaded(); !node.CPUs().Covers(linuxCPUs(node, ids.cpuIDs)) {
				t.Errorf("%s is off the node", ids.cpuIDs)
			}
		}
	})
}

func TestEachHostGetsTheGPUsThatSlurmShows(t *testing.T) {
	const job = "JobId=7\n Nodes=n1 CPU_IDs=0 GRES=gpu:2(IDX:0-1)\n Nodes=n2 CPU_IDs=0 GRES=gpu:2(IDX:4,6)\n"
	for config, want := range map[string]string{
		"TaskPlugin = task/cgroup,task/affinity\nConstrainDevices = yes": "{4,6 true}",
		"TaskPlugin = task/affinity\nConstrainDevices = yes":             "{4,6 false}",
		"TaskPlugin = task/cgroup\nConstrainDevices = no":                "{4,6 false}",
	} {
		dir := t.TempDir()
		script := fmt.Sprintf("#!/bin/sh\nif [ $2 = config ]; then echo '%s'; else echo '%s'; fi\n", config, job)
		testenv.Must(t, os.WriteFile(filepath.Join(dir, "scontrol"), []byte(script), 0o755))
		t.Setenv("PATH", dir)
		a := &Allocation{Job: 7, Hosts: []mapping.Host{{Name: "n1"}, {Name: "n2"}}}
		testenv.Must(t, a.ConfineGPUs(t.Context(), a.Hosts, []*topology.Node{threaded(), threaded()}, mapping.GivenGPUs{Numbers: cpuset.Of(0, 1)}))
		if got := fmt.Sprint(a.Hosts[1].GPUs); got != want {
			t.Errorf("%q: got %s, want %s", config, got, want)
		}
	}
}
