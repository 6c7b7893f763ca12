//go:build linux

package slurm

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// installed is a host with the real program, its settings file, and a logger that keeps out of this machine's log.
type installed struct {
	*host
	bin string
}

func install(t testing.TB, node *topology.Node) installed {
	testenv.Program(t, "timeout", "coreutils")
	h := installed{newHost(t, "n1", node), t.TempDir()}
	testenv.Must(t, os.Symlink(testenv.Railyard(t), h.bin+"/railyard"))
	testenv.Must(t, os.Symlink(testenv.Program(t, "true", "coreutils"), h.bin+"/logger"))
	writeFile(t, h.bin+"/settings", fmt.Sprintf("RAILYARD_ROOT=%s\nRAILYARD_STATE_DIR=%s\nRAILYARD_SITE=%s\n", h.Root, h.StateDir, writeFile(t, h.bin+"/site", connected)))
	return h
}

func script(hook string) string { return filepath.Join(testenv.Root(), "deploy/slurm", hook) }

func (h installed) command(env []string, words ...string) *exec.Cmd {
	// Slurm would wait for ever.
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	h.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, words[0], words[1:]...)
	cmd.Env = append([]string{"PATH=" + h.bin, "RAILYARD_SETTINGS=" + h.bin + "/settings", "SLURMD_NODENAME=n1"}, env...)
	cmd.WaitDelay = time.Second
	return cmd
}

func (h installed) fifo(path string) {
	testenv.Must(h, oneLine(os.RemoveAll(path), syscall.Mkfifo(path, 0o644)))
}

// standIn puts one of the programs in testdata in railyard's place.
func (h installed) standIn(name string) []string {
	testenv.Must(h, oneLine(os.Remove(h.bin+"/railyard"), os.Symlink(filepath.Join(testenv.Root(), "internal/node/slurm/testdata", name), h.bin+"/railyard")))
	return nil
}

func TestHooksDoNoHarm(t *testing.T) {
	for _, dir := range []string{"/usr/local/bin", "/usr/bin"} {
		if _, err := os.Stat(dir + "/railyard"); err == nil {
			t.Skip("the scripts would find the railyard that is installed in " + dir)
		}
	}
	const all, root = "prolog task-prolog epilog", "prolog epilog"
	for name, c := range map[string]struct {
		hooks, want string
		arrange     func(installed) (env []string)
	}{
		"no program":         {all, "status 127", func(h installed) []string { return h.standIn("missing") }},
		"a crash":            {all, "status 2", func(h installed) []string { return h.standIn("crash") }},
		"a hang":             {all, "status 137", func(h installed) []string { return h.standIn("hang") }},
		"a read that hangs":  {all, "gave up after", func(h installed) []string { h.fifo(h.bin + "/settings"); return nil }},
		"no job":             {all, "SLURM_JOB_ID", func(installed) []string { return []string{"SLURM_JOB_ID="} }},
		"a garbled job":      {all, "SLURM_JOB_ID", func(installed) []string { return []string{"SLURM_JOB_ID=../1\n\xff"} }},
		"a garbled node":     {all, "../n1", func(installed) []string { return []string{"SLURMD_NODENAME=../n1"} }},
		"garbled hosts":      {"prolog", "SLURM_NODELIST", func(installed) []string { return []string{"SLURM_NODELIST=n[1-9999999999]"} }},
		"garbled counts":     {"task-prolog", "TASKS_PER_NODE", func(installed) []string { return []string{"SLURM_STEP_TASKS_PER_NODE=x"} }},
		"bad settings":       {all, "line 1", func(h installed) []string { writeFile(h, h.bin+"/settings", "what"); return nil }},
		"a bad site file":    {"prolog", "/site", func(h installed) []string { writeFile(h, h.bin+"/site", "[["); return nil }},
		"a damaged snapshot": {"task-prolog", "damaged", func(h installed) []string { writeFile(h, h.path(snapshotFile), "x"); return nil }},
		"no state directory": {root, "not a directory", func(h installed) []string { return []string{"RAILYARD_STATE_DIR=" + h.bin + "/site/state"} }},
		"no server":          {root, "no server answers", func(h installed) []string { return []string{"RAILYARD_SERVER=" + registrytest.SocketAddress(h)} }},
		"a mute server": {root, "did not answer", func(h installed) []string {
			address := registrytest.SocketAddress(h)
			mute, err := net.Listen("unix", strings.TrimPrefix(address, "unix://"))
			testenv.Must(h, err)
			h.Cleanup(func() { mute.Close() })
			return []string{"RAILYARD_SERVER=" + address}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := install(t, twoRails())
			h.prolog(1)
			env := slices.Concat(prologEnv(1), taskEnv(1, 0, 0, apart), c.arrange(h))
			for hook := range strings.FieldsSeq(c.hooks) {
				h.expectOneLine(h.command(env, script(hook)), c.want)
			}
		})
	}
}

func (h installed) expectOneLine(cmd *exec.Cmd, want string) {
	h.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	// On a busy machine a later deadline may speak first.
	said := stderr.String()
	if filepath.Base(cmd.Path) == "task-prolog" && strings.HasPrefix(stdout.String(), "print ") {
		// Only that reaches the job.
		said += stdout.String()
		stdout.Reset()
	}
	specific := strings.Contains(said, want) || strings.Contains(said, "gave up after") || strings.Contains(said, "status 137")
	if err != nil || stdout.Len() > 0 || filepath.Base(cmd.Path) == "task-prolog" && stderr.Len() > 0 || strings.Count(said, "\n") != 1 || !specific {
		h.Errorf("%s: %v, printed %q and said %q; want one line with %q", filepath.Base(cmd.Path), err, &stdout, said, want)
	}
}

func (h installed) byHand(env []string, hook string, flags ...string) *exec.Cmd {
	return h.command(env, append([]string{h.bin + "/railyard", "slurm", hook}, flags...)...)
}

func TestAWrongCallFailsNoHook(t *testing.T) {
	h := install(t, twoRails())
	env := slices.Concat(prologEnv(1), taskEnv(1, 0, 1, apart))
	for flags, want := range map[string]string{
		"--sever x": "did you mean --server", "--timeout soon": "300ms", "--site": "needs an argument", "now": "unexpected argument", "--root / --topology x": "not both",
	} {
		for _, hook := range []string{"prolog", "task-prolog", "epilog"} {
			h.expectOneLine(h.byHand(env, hook, strings.Fields(flags)...), want)
		}
	}
}

func TestHooksOutliveTheirReader(t *testing.T) {
	h := install(t, twoRails())
	h.prolog(1)
	reader, writer, err := os.Pipe()
	testenv.Must(t, oneLine(err, reader.Close()))
	defer writer.Close()
	env := taskEnv(1, 0, 0, apart)
	for _, cmd := range []*exec.Cmd{h.byHand(env, "task-prolog"), h.byHand(nil, "prolog"), h.command(env, script("task-prolog")), h.command(nil, script("epilog"))} {
		cmd.Stdout, cmd.Stderr = writer, writer
		if err := cmd.Run(); err != nil {
			t.Errorf("%s: %v", cmd.Args, err)
		}
	}
}

func TestTheTaskPrologByHandNeedsNoProlog(t *testing.T) {
	h := install(t, twoRails())
	export := filepath.Join(testenv.Root(), "examples/four-socket-dual-rail.xml")
	env := strings.Fields("SLURM_JOB_ID=1 SLURM_STEP_ID=0 SLURM_NTASKS=4 SLURM_GTIDS=0,1 SLURM_PROCID=1 SLURM_LOCALID=1 " +
		"SLURM_CPU_BIND_TYPE=map_cpu: SLURM_CPU_BIND_LIST=5,12 RAILYARD_PORTS_PER_RANK=1")
	for want, flags := range map[string][]string{
		"mlx4_1:1": {"--topology", export, "--server", registrytest.SocketAddress(t), "--timeout", "300ms"},
		"mlx5_1:1": {"--root", h.Root},
	} {
		if out, err := h.byHand(env, "task-prolog", flags...).CombinedOutput(); err != nil || !strings.Contains(string(out), "export "+ucx+"="+want+"\n") {
			t.Errorf("%s: %v: got %s, want %s", flags, err, out, want)
		}
	}
	h.expectOneLine(h.byHand(env, "task-prolog", "--topology", export, "--site", os.DevNull), "undeclared-fabric")
}

func TestExecReplacesWhatTheHookSet(t *testing.T) {
	h := install(t, twoRails())
	h.prolog(1)
	env, err := h.task(cpuset.Of(0), taskEnv(1, 0, 0, apart)...)
	testenv.Must(t, err)
	out, err := h.command(env, h.bin+"/railyard", "exec", "--exclude", "mlx5_0", "--", "/bin/sh", "-c", "echo $"+ucx).CombinedOutput()
	if err != nil || string(out) != "mlx5_1:1\n" {
		t.Errorf("%v: got %s", err, out)
	}
}

func TestExecHeedsTheJobsVariables(t *testing.T) {
	h := install(t, twoRails())
	for line, want := range map[string]string{
		"RAILYARD_POLICY=off exec":                          "",
		"RAILYARD_POLICY=observe exec":                      "",
		"RAILYARD_PORTS_PER_RANK=1 exec":                    "mlx5_0:1",
		"RAILYARD_PORTS_PER_RANK=1 exec --ports-per-rank=2": "mlx5_0:1,mlx5_1:1",
		"RAILYARD_POLICY=off exec --policy=nearest":         "mlx5_0:1",
	} {
		words := strings.Fields(line)
		cmd := h.command(words[:1], slices.Concat([]string{h.bin + "/railyard"}, words[1:], []string{"--root", h.Root, "--site", os.DevNull, "--", "/bin/sh", "-c", "printf %s \"$" + ucx + `"`})...)
		if out, err := cmd.CombinedOutput(); err != nil || len(out) != len(want) {
			t.Errorf("%s: got %q, %v; want as many ports as %q", line, out, err, want)
		}
	}
}

func TestAFullDisk(t *testing.T) {
	if os.Geteuid() != 0 || exec.Command("unshare", "--mount", "true").Run() != nil {
		testenv.Missing(t, "making a small disk needs root")
	}
	h := install(t, twoRails())
	h.prolog(1)
	const fill = `PATH=$PATH:/usr/bin:/bin; mount -t tmpfs -o size=64k disk "$RAILYARD_STATE_DIR"; cp -a "$0"/. "$RAILYARD_STATE_DIR"
		cat /dev/zero >"$RAILYARD_STATE_DIR/full" 2>/dev/null || true; renice -n -15 $$ >/dev/null; for hook; do "$hook"; done`
	env := slices.Concat(prologEnv(2), taskEnv(2, 0, 0, apart), []string{"RAILYARD_STATE_DIR=" + t.TempDir()})
	out, err := h.command(env, "unshare", "--mount", "/bin/sh", "-ec", fill, h.StateDir, script("prolog"), script("task-prolog"), script("epilog")).CombinedOutput()
	if err != nil || strings.Count(string(out), "railyard:") != 1 || !strings.Contains(string(out), "no space left") || !strings.Contains(string(out), "export "+ucx+"=mlx5_") {
		t.Errorf("%v: %s", err, out)
	}
}

// benchHost has two sockets and a card on each NUMA node, and has granted job 1.
func benchHost(b *testing.B, cards, cores int) installed {
	node := machines.New(2, cards/2, cores/cards)
	for numa := range cards {
		machines.AddCard(node, numa, 1, machines.Gen4x16)
	}
	h := install(b, node)
	h.prolog(1)
	return h
}

// BenchmarkStartTogether starts 256 task prologs at once, and fails unless they end up balanced.
func BenchmarkStartTogether(b *testing.B) {
	const tasks = 256
	h := benchHost(b, 8, tasks)
	// All run on this machine's few CPUs, so to them all cards must be equally near.
	h.site += "[[rule]]\nnuma = 0\n"
	h.prolog(1)
	for step := 0; b.Loop(); step++ {
		var outputs [tasks]bytes.Buffer
		var running []*exec.Cmd
		for local := range tasks {
			cmd := h.command(append(taskEnv(1, step, local, make([]int, tasks)), "SLURM_CPU_BIND_TYPE=none", "SLURM_CPU_BIND_LIST="), script("task-prolog"))
			cmd.Stdout = &outputs[local]
			testenv.Must(b, cmd.Start())
			running = append(running, cmd)
		}
		loads := map[string]int{}
		for local, cmd := range running {
			testenv.Must(b, cmd.Wait())
			_, rest, _ := strings.Cut(outputs[local].String(), "export "+ucx+"=")
			port, _, _ := strings.Cut(rest, "\n")
			loads[port]++
		}
		if counts := slices.Sorted(maps.Values(loads)); len(counts) != 8 || counts[7]-counts[0] > 1 || loads[""] > 0 {
			b.Fatalf("the loads are %v", loads)
		}
	}
}
