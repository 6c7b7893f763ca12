package main

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/railyard-hpc/railyard/internal/discover/sysfs/sysfstest"
	"github.com/railyard-hpc/railyard/internal/node/rank"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// startOneTask times what runs once for each task, bound to one CPU as a task is.
func (b *bench) startOneTask() error {
	prolog, err := b.taskProlog()
	if err != nil {
		return err
	}
	var group errgroup.Group
	group.Go(func() error {
		// The processes inherit this thread's binding, and the thread ends with the goroutine.
		runtime.LockOSThread()
		if err := cmp.Or(rank.Bind(cpuset.Of(0)), prolog.expect("export UCX_NET_DEVICES=mlx5_")); err != nil {
			return err
		}
		took, err := medians(b.rounds, b.process("hwloc-bind", "core:0", "--", "true").run, b.process(b.railyard, "exec", "--", "true").run, prolog.run)
		if err == nil {
			b.compare("`exec -- true`", took[1], "`hwloc-bind core:0 -- true`", took[0])
			b.compare("Slurm's task prolog, with its script", took[2], "the same", took[0])
		}
		return err
	})
	return group.Wait()
}

// taskProlog grants a job a made-up node of two sockets, and returns the hook of a step's second task, on CPU 0.
func (b *bench) taskProlog() (process, error) {
	const cards, tasks = 2, 48
	node := machines.New(2, cards/2, tasks/cards)
	for numa := range cards {
		machines.AddCard(node, numa, 1, machines.Gen4x16)
	}
	dir := filepath.Join(b.dir, "node")
	writer := &treeWriter{root: dir + "/root"}
	sysfstest.New(writer, &topology.Machine{Node: node})
	settings := fmt.Sprintf("RAILYARD_ROOT=%s/root\nRAILYARD_STATE_DIR=%[1]s/state\nRAILYARD_SITE=%[1]s/site\n", dir)
	err := errors.Join(writer.err,
		os.WriteFile(dir+"/settings", []byte(settings), 0o644),
		os.WriteFile(dir+"/site", []byte("[[rule]]\nfabric = 'compute'\n"), 0o644))
	if err != nil {
		return process{}, err
	}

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
	return script, hook.run()
}

// treeWriter stands in for a test, and keeps the last failure.
type treeWriter struct {
	root string
	err  error
}

func (*treeWriter) Helper()              {}
func (w *treeWriter) TempDir() string    { return w.root }
func (w *treeWriter) Fatal(cause ...any) { w.err = errors.New(fmt.Sprint(cause...)) }
