package doctor

import (
	"math"

	"github.com/railyard-hpc/railyard/internal/render/report"
)

// lockedMemory finds a limit that keeps ranks from registering their buffers.
// It only warns: the limit seen is this process's, and a job's may be another.
func lockedMemory(s *Subject) Finding {
	if s.System.Lockable == nil {
		return Skipped.because("The locked-memory limit belongs to a running process; run this on the node, best inside a job.")
	}
	limit, ram := *s.System.Lockable, report.Bytes(s.System.RAM)
	switch {
	case math.IsInf(float64(limit), 1):
		return OK.because("Locked memory is unlimited.")
	case ram == 0:
		return Skipped.because("A process may lock %s, but /proc/meminfo does not give the RAM to compare that with.", limit)
	case limit >= leastRegistrable*ram:
		return OK.because("A process may lock %s of the node's %s.", limit, ram)
	}
	return Warn.because("This process may lock only %s of the node's %s (ulimit -l). A rank with that limit cannot register more, unless it runs as root.", limit, ram).
		fixedBy("Put these lines in /etc/security/limits.d/rdma.conf:%s"+
			"Jobs inherit from the scheduler's daemon instead: give slurmd's unit LimitMEMLOCK=infinity, and set PropagateResourceLimitsExcept=MEMLOCK in slurm.conf.",
			verbatim("* soft memlock unlimited", "* hard memlock unlimited"))
}
