package main

import (
	"errors"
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

// perTask times what runs once for each task, bound to one CPU as a task is.
// hwloc-bind reads this machine, whatever the size of the made-up one.
func (r *rig) perTask() error {
	bind, err := rival("hwloc-bind", "hwloc")
	if err != nil {
		return err
	}
	type work struct {
		name string
		process
	}
	works := []work{{"`exec -- true` on this machine", r.process(r.railyard, "exec", "--", "true")}}
	var prologs []process
	for _, node := range []struct{ cards, tasks int }{{2, 48}, {8, 64}} {
		prolog, err := r.taskProlog(node.cards, node.tasks)
		if err != nil {
			return err
		}
		prologs = append(prologs, prolog)
		works = append(works, work{fmt.Sprintf("`slurm task-prolog`, %d cards, %d tasks", node.cards, node.tasks), prolog})
	}
	script := prologs[0]
	script.words = []string{filepath.Join(testenv.Root(), "deploy/slurm/task-prolog")}
	script.env = append([]string{"PATH=" + filepath.Dir(r.railyard)}, script.env...)
	works = append(works, work{"the first, inside the script that guards it", script})

	sides := []side{r.process(bind, "core:0", "--", "true").run}
	for _, work := range works {
		sides = append(sides, work.run)
	}
	return onFirstCPU(func() error {
		for _, prolog := range append(prologs, script) {
			if err := prolog.expect("export UCX_NET_DEVICES=mlx5_"); err != nil {
				return err
			}
		}
		times, err := r.inTurn(sides...)
		if err != nil {
			return err
		}
		for i, work := range works {
			r.faster(work.name, "`hwloc-bind core:0 -- true`", pair{times[i+1], times[0]}, 5)
		}
		return nil
	})
}

// onFirstCPU binds the processes that work starts.
func onFirstCPU(work func() error) error {
	done := make(chan error)
	go func() {
		// The thread ends with this goroutine, and its binding with it.
		runtime.LockOSThread()
		if err := rank.Bind(cpuset.Of(0)); err != nil {
			done <- err
			return
		}
		done <- work()
	}()
	return <-done
}

// taskProlog grants a job a made-up node of two sockets, and returns the hook of a step's second task, on CPU 0.
func (r *rig) taskProlog(cards, tasks int) (process, error) {
	node := machines.New(2, cards/2, tasks/cards)
	for numa := range cards {
		machines.AddCard(node, numa, 1, machines.Gen4x16)
	}
	dir := filepath.Join(r.dir, fmt.Sprint("node", cards))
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
	hook := r.process(r.railyard, "slurm")
	hook.env = append(strings.Fields(fmt.Sprintf(`SLURMD_NODENAME=n1 SLURM_JOB_ID=1 SLURM_JOB_USER=user SLURM_NODELIST=n[1-2]
		SLURM_JOB_CPUS_PER_NODE=%d(x2) SLURM_STEP_ID=0 SLURM_PROCID=1 SLURM_LOCALID=1 SLURM_NODEID=0 SLURM_STEP_NUM_NODES=2
		SLURM_STEP_TASKS_PER_NODE=%[1]d(x2) SLURM_STEP_NUM_TASKS=%d SLURM_CPU_BIND_TYPE=mask_cpu: SLURM_CPU_BIND_LIST=%s`,
		tasks, 2*tasks, strings.Join(masks, ","))), "RAILYARD_SETTINGS="+dir+"/settings")
	return hook.with("task-prolog"), hook.with("prolog").run()
}

// treeWriter stands in for a test, and keeps the last failure.
type treeWriter struct {
	root string
	err  error
}

func (*treeWriter) Helper()              {}
func (w *treeWriter) TempDir() string    { return w.root }
func (w *treeWriter) Fatal(cause ...any) { w.err = errors.New(fmt.Sprint(cause...)) }
