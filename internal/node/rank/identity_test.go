package rank

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/mapping"
)

const srunTask = "SLURM_PROCID=7 SLURM_STEP_NUM_TASKS=9 SLURM_LOCALID=1 SLURM_NODEID=3 SLURM_STEP_TASKS_PER_NODE=2(x3),3 "

func TestIdentify(t *testing.T) {
	for name, test := range map[string]struct {
		variables string
		want      Identity
	}{
		"no launcher":    {"", Identity{Size: 1, LocalSize: 1}},
		"a batch script": {"SLURM_PROCID=0 SLURM_LOCALID=0 SLURM_NTASKS=8", Identity{Size: 1, LocalSize: 1}},
		"Open MPI started through srun": {
			srunTask + "OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_SIZE=8 OMPI_COMM_WORLD_LOCAL_RANK=1 OMPI_COMM_WORLD_LOCAL_SIZE=4 OMPI_MCA_rmaps_base_mapping_policy=socket",
			Identity{Launcher: OpenMPI, Rank: 5, Size: 8, Local: 1, LocalSize: 4, MapBy: mapping.MapBy{Object: mapping.Socket}},
		},
		"hydra started through srun": {
			srunTask + "PMI_RANK=3 PMI_SIZE=4 MPI_LOCALRANKID=1 MPI_LOCALNRANKS=2",
			Identity{Launcher: Hydra, Rank: 3, Size: 4, Local: 1, LocalSize: 2},
		},
		"torchrun under srun": {
			srunTask + "TORCHELASTIC_RUN_ID=none RANK=10 WORLD_SIZE=16 LOCAL_RANK=2 LOCAL_WORLD_SIZE=8",
			Identity{Launcher: Torchrun, Rank: 10, Size: 16, Local: 2, LocalSize: 8, Unbound: boundLikeParent()},
		},
		"srun with a script's LOCAL_RANK": {srunTask + "LOCAL_RANK=0", Identity{Launcher: Srun, Rank: 7, Size: 9, Local: 1, LocalSize: 3}},
		"Flux under srun": {
			srunTask + "PMI_RANK=5 FLUX_TASK_RANK=5 FLUX_JOB_SIZE=8 FLUX_JOB_NNODES=2 FLUX_TASK_LOCAL_ID=1",
			Identity{Launcher: Flux, Rank: 5, Size: 8, Local: 1, LocalSize: 4},
		},
		"PALS": {"PMIX_RANK=5 PALS_RANKID=5 PALS_LOCAL_RANKID=1 PALS_LOCAL_SIZE=4", Identity{Launcher: PALS, Rank: 5, Local: 1, LocalSize: 4}},
		"MVAPICH 3": {
			"MVP_COMM_WORLD_RANK=5 MVP_COMM_WORLD_SIZE=8 MVP_COMM_WORLD_LOCAL_RANK=1 MVP_COMM_WORLD_LOCAL_SIZE=4",
			Identity{Launcher: MpirunRSH, Rank: 5, Size: 8, Local: 1, LocalSize: 4},
		},
		"srun with PMI": {srunTask + "PMI_RANK=7", Identity{Launcher: Srun, Rank: 7, Size: 9, Local: 1, LocalSize: 3}},
		"srun with masks": {
			srunTask + "SLURM_CPU_BIND_TYPE=mask_cpu: SLURM_CPU_BIND_LIST=0x3,0x10000000000000000",
			Identity{Launcher: Srun, Rank: 7, Size: 9, Local: 1, LocalSize: 3, Bindings: []cpuset.Set{cpuset.Of(0, 1), cpuset.Of(64), cpuset.Of(0, 1)}},
		},
		"srun with a map": {
			srunTask + "SLURM_CPU_BIND_TYPE=map_cpu: SLURM_CPU_BIND_LIST=4,0,2",
			Identity{Launcher: Srun, Rank: 7, Size: 9, Local: 1, LocalSize: 3, Bindings: onCores(4, 0, 2)},
		},
		"srun with NUMA masks": {
			srunTask + "SLURM_CPU_BIND_TYPE=mask_ldom: SLURM_CPU_BIND_LIST=0x1",
			Identity{Launcher: Srun, Rank: 7, Size: 9, Local: 1, LocalSize: 3},
		},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := Identify(environment(test.variables))
			if diff := cmp.Diff(test.want, got, cmpopts.IgnoreFields(Identity{}, "Job")); err != nil || diff != "" {
				t.Error(err, diff)
			}
		})
	}
}

func TestIdentifyRefusesWhatCannotBe(t *testing.T) {
	for variables, want := range map[string]string{
		"OMPI_COMM_WORLD_LOCAL_RANK=-1":               "OMPI_COMM_WORLD_LOCAL_RANK",
		"MPI_LOCALRANKID=2 MPI_LOCALNRANKS=2":         "local rank 2 of 2",
		"MPI_LOCALRANKID=0 MPI_LOCALNRANKS=999999999": "cannot be",
		"SLURM_STEP_TASKS_PER_NODE=2 SLURM_NODEID=1":  "no count for this node",
		"PMIX_RANK=3": "does not say how many",
	} {
		if _, err := Identify(environment(variables)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", variables, err, want)
		}
	}
}

func FuzzIdentify(f *testing.F) {
	f.Add(srunTask + "SLURM_CPU_BIND_TYPE=mask_cpu: SLURM_CPU_BIND_LIST=0x3")
	f.Fuzz(func(t *testing.T, variables string) {
		if id, err := Identify(environment(variables)); err == nil && (id.Local < 0 || id.Local >= id.LocalSize) {
			t.Errorf("accepted %+v", id)
		}
	})
}

func TestConfigured(t *testing.T) {
	home := t.TempDir()
	for name, text := range map[string]string{
		"ucx.conf":   "\ufeffUCX_NET_DEVICES = mlx5_3:1\r\n# UCX_TLS=tcp\r\n",
		".nccl.conf": "NCCL_IB_HCA==mlx5_0\nNCCL_DEBUG=INFO",
	} {
		if err := os.WriteFile(filepath.Join(home, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	getenv := Configured(func(name string) string { return map[string]string{"HOME": home, "NCCL_DEBUG": "WARN"}[name] }, t.TempDir())
	for name, want := range map[string]string{"UCX_NET_DEVICES": "mlx5_3:1", "NCCL_IB_HCA": "=mlx5_0", "NCCL_DEBUG": "WARN", "# UCX_TLS": ""} {
		if got := getenv(name); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func environment(text string) func(string) string { return testenv.Getenv(strings.Fields(text)...) }
