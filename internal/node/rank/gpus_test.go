package rank

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/client/launch"
	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/topology"
)

const (
	// misnamed is what Slurm 22.05 told a task that a cgroup kept to GPU 2.
	misnamed = "SLURM_STEP_GPUS=1 CUDA_VISIBLE_DEVICES=0 SLURM_GPUS_ON_NODE=2 SLURM_LOCALID=1"
	inCgroup = "SLURM_STEP_GPUS=4,5,6,7 CUDA_VISIBLE_DEVICES=0,1,2,3"
	noCgroup = "SLURM_STEP_GPUS=2,3 CUDA_VISIBLE_DEVICES=2,3"
)

// On this machine GPU n and mlx5_n share a switch, and each socket has 4 GPUs and 56 cores.
func TestRanksWithGPUs(t *testing.T) {
	node := registrytest.Machine(t, "eight-rail-gpu.xml").Node
	node.Allowed = cpuset.Range(0, 111)
	for name, c := range map[string]struct {
		launcher  Launcher
		gpus      int
		variables string
		// want holds, for each rank, its port, the CPUs that it binds itself to, and its CUDA_VISIBLE_DEVICES.
		want string
	}{
		"torchrun":                  {Torchrun, 0, "", "0/0-13/ 1/14-27/ 2/28-41/ 3/42-55/ 4/56-69/ 5/70-83/ 6/84-97/ 7/98-111/"},
		"torchrun in a cgroup":      {Torchrun, 0, inCgroup, "4/56-69/ 5/70-83/ 6/84-97/ 7/98-111/"},
		"torchrun in a container":   {Torchrun, 0, "NVIDIA_VISIBLE_DEVICES=1,6 CUDA_VISIBLE_DEVICES=1", "6/56-111/"},
		"the user's order":          {Torchrun, 0, "CUDA_VISIBLE_DEVICES=7,0", "7/56-111/ 0/0-55/"},
		"the user's part of a job":  {Torchrun, 0, "SLURM_STEP_GPUS=4,5,6,7 ROCR_VISIBLE_DEVICES=0,1,2,3 CUDA_VISIBLE_DEVICES=2", "6/56-111/"},
		"workers share a GPU":       {Torchrun, 0, "CUDA_VISIBLE_DEVICES=0", "0/0-27/ 0/28-55/"},
		"mpirun in a cgroup":        {OpenMPI, 1, inCgroup, "4/56-69/0 5/70-83/1 6/84-97/2 7/98-111/3"},
		"mpirun without one":        {OpenMPI, 1, noCgroup, "2/0-27/2 3/28-55/3"},
		"a GPU for each task":       {Srun, 1, "SLURM_STEP_GPUS=5 CUDA_VISIBLE_DEVICES=0", "5// 5//"},
		"the program picks its GPU": {Srun, 0, noCgroup, "2,3// 2,3//"},
	} {
		var got []string
		ranks, dir := len(strings.Fields(c.want)), t.TempDir()
		for local := range ranks {
			r := request(node, dir, slices.Repeat([]cpuset.Set{node.Allowed}, ranks), local)
			r.Launcher, r.Configured, r.Options.GPUsPerRank = c.launcher, environment(c.variables), c.gpus
			d := decide(t, r)
			ports := strings.NewReplacer("mlx5_", "", ":1", "").Replace(valueOf(d, "UCX_NET_DEVICES"))
			got = append(got, fmt.Sprintf("%s/%s/%s", ports, d.CPUs, valueOf(d, "CUDA_VISIBLE_DEVICES")))
		}
		if got := strings.Join(got, " "); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestGPUsThatCannotBeLocatedMoveNoWorker(t *testing.T) {
	node := registrytest.Machine(t, "eight-rail-gpu.xml").Node
	for _, variables := range []string{"CUDA_VISIBLE_DEVICES=GPU-8932f937", "CUDA_VISIBLE_DEVICES=0,9", "NVIDIA_VISIBLE_DEVICES=GPU-8932f937", misnamed} {
		r := request(node, t.TempDir(), []cpuset.Set{node.Allowed}, 0)
		r.Launcher, r.Configured = Torchrun, environment(variables)
		if d := decide(t, r); !d.CPUs.IsEmpty() {
			t.Errorf("%s: bound to %s", variables, d.CPUs)
		}
	}
}

// withGPUFiles returns a machine, and a root that has the device files of some of its GPUs. Their minors run the other way.
func withGPUFiles(t *testing.T, permitted ...int) (node *topology.Node, root string) {
	node, root = registrytest.Machine(t, "eight-rail-gpu.xml").Node, t.TempDir()
	files := map[string]string{}
	for _, gpu := range node.GPUs {
		files["proc/driver/nvidia/gpus/"+gpu.PCI+"/information"] = fmt.Sprintf("Model: \t\t A100\nGPU UUID: \t GPU-ab-%d\nDevice Minor: \t %d\n", gpu.Index, 7-gpu.Index)
	}
	for _, number := range permitted {
		files[fmt.Sprint("dev/nvidia", 7-number)] = ""
	}
	for name, text := range files {
		testenv.Must(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o755))
		testenv.Must(t, os.WriteFile(filepath.Join(root, name), []byte(text), 0o644))
	}
	return node, root
}

func TestTheGPUsThatOtherSchedulersGive(t *testing.T) {
	all := []int{0, 1, 2, 3, 4, 5, 6, 7}
	for name, c := range map[string]struct {
		permitted     []int
		visible, want string
	}{
		"PBS without a cgroup": {all, "GPU-ab-6,GPU-ab-7", "{6-7 false} true"},
		"PBS with one":         {[]int{6, 7}, "GPU-ab-6,GPU-ab-7", "{6-7 true} true"},
		"LSF with one":         {[]int{2, 5}, "0,1", "{2,5 true} true"},
		"a cgroup alone":       {[]int{2, 5}, "", "{2,5 true} true"},
		"the whole host":       {all, "", "{ false} true"},
		"a slice":              {all, "MIG-ab-6", "{ false} false"},
		"no files":             {nil, "GPU-ab-6", "{ false} false"},
	} {
		node, root := withGPUFiles(t, c.permitted...)
		if got := fmt.Sprint(GivenGPUs(environment("CUDA_VISIBLE_DEVICES="+c.visible), root, node)); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestAWorkerFindsItsGPUByUUID(t *testing.T) {
	node, root := withGPUFiles(t, 2, 5, 6)
	r := request(node, t.TempDir(), []cpuset.Set{node.Allowed}, 0)
	r.Launcher, r.Root, r.Configured = Torchrun, root, environment("CUDA_VISIBLE_DEVICES=GPU-ab-5,GPU-ab-2")
	if d := decide(t, r); valueOf(d, "UCX_NET_DEVICES") != "mlx5_5:1" || valueOf(d, "CUDA_VISIBLE_DEVICES") != "" {
		t.Errorf("got %v", d.Variables)
	}
}

func TestDeviceFilesOutweighVariables(t *testing.T) {
	node, root := withGPUFiles(t, 2)
	for _, variables := range []string{misnamed, "NVIDIA_VISIBLE_DEVICES=GPU-8932f937", ""} {
		r := request(node, t.TempDir(), onCores(100, 101), 1)
		r.Root, r.Configured = root, environment(variables)
		if got := valueOf(decide(t, r), "UCX_NET_DEVICES"); got != "mlx5_2:1" {
			t.Errorf("%s: got %s, want the card of GPU 2", variables, got)
		}
	}
}

func TestThreads(t *testing.T) {
	for name, c := range map[string]struct {
		launcher Launcher
		bindings []cpuset.Set
		want     string
	}{
		"a socket each":  {OpenMPI, []cpuset.Set{cpuset.Range(0, 7), cpuset.Range(8, 15)}, "8 cores"},
		"shared sockets": {OpenMPI, slices.Repeat([]cpuset.Set{cpuset.Range(0, 7), cpuset.Range(8, 15)}, 2), "4 "},
		"unbound":        {OpenMPI, slices.Repeat([]cpuset.Set{cpuset.Range(0, 15)}, 8), "2 "},
		"torchrun":       {Torchrun, []cpuset.Set{cpuset.Range(0, 15)}, "16 "},
	} {
		r := request(twoSockets(), t.TempDir(), c.bindings, 0)
		r.Launcher, r.Configured, r.Settings.Also = c.launcher, environment("OMP_NUM_THREADS=1"), []launch.Stack{launch.OpenMP}
		if d := decide(t, r); valueOf(d, "OMP_NUM_THREADS")+" "+valueOf(d, "OMP_PLACES") != c.want {
			t.Errorf("%s: got %v, want %s", name, d.Variables, c.want)
		}
	}
}

func FuzzGivenGPUs(f *testing.F) {
	f.Add(inCgroup)
	f.Fuzz(func(t *testing.T, variables string) {
		given, _ := GivenGPUs(environment(variables), "", nil)
		if list, located := readGPUs(environment(variables), gpuFiles{}); located && given.Numbers.Len() < len(list.shown) {
			t.Errorf("%v shows more GPUs than were given", list)
		}
	})
}
