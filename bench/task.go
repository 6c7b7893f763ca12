package main

import (
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/railyard-hpc/railyard/internal/discover/sysfs/sysfstest"
	"github.com/railyard-hpc/railyard/internal/node/rank"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// startOneTask times what runs once for each task, bound to one CPU as a task is.
func (b *bench) startOneTask() {
	prolog := b.taskProlog()
	// The processes inherit this thread's binding, and the thread ends with the part's goroutine.
	runtime.LockOSThread()
	b.must(rank.Bind(cpuset.Of(0)))
	b.must(prolog.expect("export UCX_NET_DEVICES=mlx5_"))
	took := medians(b.rounds, b.process("hwloc-bind", "core:0", "--", "true").run, b.process(b.railyard, "exec", "--", "true").run, prolog.run)
	b.compare("`exec -- true`", took[1], "`hwloc-bind core:0 -- true`", took[0])
	b.compare("Slurm's task prolog, with its script", took[2], "the same", took[0])
}

// taskProlog grants a job a made-up node of two sockets, and returns the hook of a step's second task, on CPU 0.
func (b *bench) taskProlog() process {
	const cards, tasks = 2, 48
	node := machines.New(2, cards/2, tasks/cards)
	for numa := range cards {
		machines.AddCard(node, numa, 1, machines.Gen4x16)
	}
	dir, root := b.TempDir(), sysfstest.New(b, &topology.Machine{Node: node}).Root
	b.must(os.WriteFile(dir+"/settings", fmt.Appendf(nil, "RAILYARD_ROOT=%s\nRAILYARD_STATE_DIR=%s/state\nRAILYARD_SITE=%[2]s/site\n", root, dir), 0o644))
	b.must(os.WriteFile(dir+"/site", []byte("[[rule]]\nfabric = 'compute'\n"), 0o644))

	masks := make([]string, tasks)
	for cpu := range masks {
		masks[cpu] = fmt.Sprintf("%#x", new(big.Int).SetBit(new(big.Int), cpu, 1))
	}
	masks[0], masks[1] = masks[1], masks[0]
	hook := b.process(b.railyard, "slurm", "prolog")
	hook.env = append(strings.Fields(fmt.Sprintf(`SLURMD_NODENAME=n1 SLURM_JOB_ID=1 SLURM_JOB_USER=user SLURM_NODELIST=n[1-2]
		SLURM_JOB_CPUS_PER_NODE=%d(x2) SLURM_STEP_ID=0 SLURM_PROCID=1 SLURM_LOCALID=1 SLURM_NODEID=0 SLURM_STEP_NUM_NODES=2
		SLURM_STEP_TASKS_PER_NODE=%[1]d(x2) SLURM_STEP_NUM_TASKS=%d SLURM_CPU_BIND_TYPE=mask_cpu: SLURM_CPU_BIND_LIST=%s`,
		tasks, 2*tasks, strings.Join(masks, ","))), "RAILYARD_SETTINGS="+dir+"/settings")
	script := b.process(filepath.Join(testenv.Root(), "deploy/slurm/task-prolog"))
	script.env = append([]string{"PATH=" + filepath.Dir(b.railyard)}, hook.env...)
	hook.run()
	return script
}
