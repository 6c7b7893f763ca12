// Package rank chooses the ports of a rank that a launcher has already started.
// It serves both 'railyard exec' and Slurm's task prolog, and never calls a server.
//
// Identify reads the launcher's variables, and Wishes the job's RAILYARD_ variables.
// Decide then builds this node's part of the job and calls the planner. Where the
// bindings of all the node's ranks are known, each rank makes the same plan and takes
// its own entry. Where they are not, it plans for itself, and a ledger tells it
// which ports the ranks before it took. No rank waits for another to start.
package rank

import (
	"cmp"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/mapping"
)

// Launcher is what started a task.
type Launcher string

// The launchers. The zero value is none: the task is a job of one rank.
const (
	OpenMPI   Launcher = "Open MPI"
	Hydra     Launcher = "hydra"
	MpirunRSH Launcher = "mpirun_rsh"
	Srun      Launcher = "srun"
	Flux      Launcher = "Flux"
	PALS      Launcher = "PALS"
	Torchrun  Launcher = "torchrun"
)

const mvapich3LocalRank = "MVP_COMM_WORLD_LOCAL_RANK"

// Identity is a task's place in its job.
type Identity struct {
	Launcher Launcher
	Rank     int
	// Size is 0 when the launcher does not tell.
	Size int
	// Local is the task's position among the LocalSize tasks of its node.
	Local, LocalSize int
	// Job is the same for the tasks of one launch on one node, and for no others.
	Job string
	// Bindings holds the CPUs of each local task, if the launcher tells them.
	Bindings []cpuset.Set
	// Unbound is set when the launcher says that all local tasks share the same CPUs.
	Unbound bool
	// MapBy and BindTo are the launcher's options, if it passes them on, as Open MPI 3 and 4 do.
	MapBy  mapping.MapBy
	BindTo mapping.BindTo
}

// hasOtherHosts is true also when the launcher does not tell the job's size.
func (id Identity) hasOtherHosts() bool { return id.Size != id.LocalSize }

// Identify reads a launcher's variables. A task also inherits those of any launcher further out, as when
// srun starts torchrun, so the innermost come first and the schedulers' last. Local is filled in even
// with an error, so that only a node's first task need report it.
func Identify(getenv func(string) string) (Identity, error) {
	r := reader{getenv: getenv}
	id := Identity{Size: 1, LocalSize: 1}
	switch {
	case r.has("TORCHELASTIC_RUN_ID") && r.has("LOCAL_RANK"):
		// LOCAL_RANK alone says nothing, as many scripts and containers set it.
		id = r.identity(Torchrun, "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")
		// Its workers all have its own CPUs, unless it was given --numa-binding.
		id.Unbound = boundLikeParent()
	case r.has("OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_RANK"):
		id = r.identity(OpenMPI, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE")
		id.Job = getenv("PMIX_NAMESPACE") + getenv("OMPI_MCA_orte_hnp_uri")
		// A value that cannot be read only leaves the bindings unknown.
		id.MapBy, _ = mapping.ParseMapBy(getenv("OMPI_MCA_rmaps_base_mapping_policy"))
		id.BindTo, _ = mapping.ParseBindTo(getenv("OMPI_MCA_hwloc_base_binding_policy"))
	case r.has("MPI_LOCALRANKID"):
		id = r.identity(Hydra, "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS")
		id.Job = peerOf(getenv("PMI_FD"))
	case r.has(mvapich3LocalRank, "MV2_COMM_WORLD_LOCAL_RANK"):
		world := "MV2_COMM_WORLD_"
		if r.has(mvapich3LocalRank) {
			world = "MVP_COMM_WORLD_"
		}
		id = r.identity(MpirunRSH, world+"RANK", world+"SIZE", world+"LOCAL_RANK", world+"LOCAL_SIZE")
		id.Job = getenv("MPIRUN_ID")
	case r.has("FLUX_TASK_LOCAL_ID"):
		id = Identity{Launcher: Flux, Rank: r.number("FLUX_TASK_RANK"), Size: r.number("FLUX_JOB_SIZE"), Local: r.number("FLUX_TASK_LOCAL_ID"), Job: getenv("FLUX_JOB_ID")}
		// Flux does not say how many tasks a node has, so they are taken to be spread evenly.
		nodes := max(1, r.number("FLUX_JOB_NNODES"))
		id.LocalSize = max((id.Size+nodes-1)/nodes, id.Local+1)
	case r.has("PALS_LOCAL_RANKID"):
		id = r.identity(PALS, "PALS_RANKID", "PMI_SIZE", "PALS_LOCAL_RANKID", "PALS_LOCAL_SIZE")
		id.Job = getenv("PALS_APID")
	case r.has("SLURM_STEP_TASKS_PER_NODE"):
		id = r.slurmIdentity()
	case r.has("PMIX_RANK", "PMI_RANK", "LOCAL_RANK"):
		id.Local = max(r.number("PMIX_RANK"), r.number("PMI_RANK"), r.number("LOCAL_RANK"))
		return id, fault.Unsatisfiable.Errorf("this launcher does not say how many ranks share the node; start the job with mpirun, mpiexec, srun, flux run or torchrun")
	}
	return r.checked(id)
}

// IdentifyInStep is Identify for a process that is known to be a task of srun.
func IdentifyInStep(getenv func(string) string) (Identity, error) {
	r := reader{getenv: getenv}
	return r.checked(r.slurmIdentity())
}

func (r *reader) checked(id Identity) (Identity, error) {
	id.Job = cmp.Or(id.Job, "parent "+strconv.Itoa(os.Getppid()))
	id.LocalSize = cmp.Or(id.LocalSize, id.Local+1)
	if r.err == nil && (id.Local >= id.LocalSize || id.LocalSize > mapping.MaxRanksPerHost) {
		r.err = fault.BadInput.Errorf("%s calls this local rank %d of %d, which cannot be", id.Launcher, id.Local, id.LocalSize)
	}
	return id, r.err
}

// reader keeps the first error.
type reader struct {
	getenv func(string) string
	err    error
}

func (r *reader) has(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return r.getenv(name) != "" })
}

// number returns 0 for a variable that is not set.
func (r *reader) number(name string) int {
	text := cmp.Or(r.getenv(name), "0")
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil && r.err == nil {
		r.err = fault.BadInput.Errorf("%s is %.40q, which is no count", name, text)
	}
	return int(n)
}

func (r *reader) identity(launcher Launcher, rank, size, local, localSize string) Identity {
	return Identity{Launcher: launcher, Rank: r.number(rank), Size: r.number(size), Local: r.number(local), LocalSize: r.number(localSize)}
}

func (r *reader) slurmIdentity() Identity {
	id := Identity{
		Launcher: Srun, Rank: r.number("SLURM_PROCID"), Size: r.number("SLURM_STEP_NUM_TASKS"), Local: r.number("SLURM_LOCALID"),
		Job: "slurm " + r.getenv("SLURM_JOB_ID") + "." + r.getenv("SLURM_STEP_ID") + " " + r.getenv("SLURMD_NODENAME"),
	}
	if id.Size == 0 {
		id.Size = r.number("SLURM_NTASKS")
	}
	counts, ranks := r.getenv("SLURM_STEP_TASKS_PER_NODE"), r.getenv("SLURM_GTIDS")
	switch onNode, node := Counts(cmp.Or(counts, r.getenv("SLURM_TASKS_PER_NODE"))), r.number("SLURM_NODEID"); {
	case counts == "" && ranks != "":
		id.LocalSize = strings.Count(ranks, ",") + 1
	case node < len(onNode):
		id.LocalSize = onNode[node]
	case r.err == nil:
		r.err = fault.BadInput.Errorf("SLURM_STEP_TASKS_PER_NODE is %.40q, which gives no count for this node", counts)
	}
	if r.getenv("SLURM_STEP_NUM_NODES") == "1" {
		id.Size = id.LocalSize
	}
	id.Bindings = slurmBindings(r.getenv("SLURM_CPU_BIND_TYPE"), r.getenv("SLURM_CPU_BIND_LIST"), id.LocalSize)
	id.Unbound = strings.Contains(r.getenv("SLURM_CPU_BIND_TYPE"), "none")
	return id
}
