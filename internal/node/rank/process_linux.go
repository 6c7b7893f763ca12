package rank

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/placement/cpuset"
)

// Affinity returns the CPUs that the calling thread may run on.
func Affinity() (cpuset.Set, error) { return affinityOf(0) }

func boundLikeParent() bool {
	own, errOwn := Affinity()
	parents, err := affinityOf(os.Getppid())
	return errOwn == nil && err == nil && own.Equal(parents)
}

func affinityOf(pid int) (cpuset.Set, error) {
	mask := unix.NewCPUSet(cpuset.MaxCPUs)
	if err := unix.SchedGetaffinityDynamic(pid, mask); err != nil {
		return cpuset.Set{}, os.NewSyscallError("sched_getaffinity", err)
	}
	var cpus []int
	for cpu, count := 0, mask.Count(); len(cpus) < count; cpu++ {
		if mask.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpuset.Of(cpus...), nil
}

// Bind binds the calling thread, which must be locked, and so the program that it execs.
func Bind(cpus cpuset.Set) error {
	mask := unix.NewCPUSet(cpuset.MaxCPUs)
	for cpu := range cpus.All() {
		mask.Set(cpu)
	}
	return os.NewSyscallError("sched_setaffinity", unix.SchedSetaffinityDynamic(0, mask))
}

// peerOf names the process at the other end of an inherited socket, or returns "".
// Hydra gives a job no name, but one proxy holds the sockets of all a node's ranks.
func peerOf(fd string) string {
	number, err := strconv.Atoi(fd)
	if err != nil {
		return ""
	}
	peer, err := unix.GetsockoptUcred(number, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil || peer.Pid == 0 {
		return ""
	}
	return "proxy " + strconv.Itoa(int(peer.Pid))
}
