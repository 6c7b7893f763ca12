package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/client"
	"github.com/railyard-hpc/railyard/internal/discover/sysfs/sysfstest"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement/cluster"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/site"
	"github.com/railyard-hpc/railyard/placement/topology"
)

const connected = "[[rule]]\nfabric = \"compute\"\n"

// twoRails has eight cores and a card on each of two sockets.
func twoRails() *topology.Node {
	node := machines.New(2, 1, 8)
	machines.AddCard(node, 0, 1, machines.Gen3x16)
	machines.AddCard(node, 1, 1, machines.Gen3x16)
	return node
}

// host is a Slurm node with a made-up machine, and a server if it is given one.
type host struct {
	testing.TB
	Node
	tree *sysfstest.Tree
	site string
}

func newHost(t testing.TB, name string, node *topology.Node) *host {
	h := &host{TB: t, tree: sysfstest.New(t, &topology.Machine{Node: node}), site: connected}
	h.Node = Node{
		Spool: Spool{t.TempDir(), name}, Root: h.tree.Root, Proc: t.TempDir(), Timeout: time.Minute, Retention: time.Hour,
		Site: func() (*site.Site, error) { return site.Parse("site.toml", []byte(h.site)) },
	}
	return h
}

func (h *host) serve(server client.Client) {
	h.Dial = func() (client.Client, error) { return server, nil }
}

func (h *host) loseServer() {
	h.Dial = func() (client.Client, error) { return nil, fault.Unavailable.Errorf("no server answers") }
}

func newServer(t testing.TB, rules string) client.Client {
	parsed, err := site.Parse("server.toml", []byte(rules))
	testenv.Must(t, err)
	return client.InProcess(client.InProcessOptions{Site: parsed})
}

// prologEnv is that of a job with half of each of n1 and n2.
func prologEnv(job int, more ...string) []string {
	return append([]string{fmt.Sprint("SLURM_JOB_ID=", job), "SLURM_JOB_USER=ada", "SLURM_NODELIST=n[1-2]", "SLURM_JOB_CPUS_PER_NODE=8(x2)"}, more...)
}

func (h *host) tryProlog(job int, more ...string) error {
	return h.Prolog(h.Context(), testenv.Getenv(prologEnv(job, more...)...))
}

func (h *host) prolog(job int, more ...string) {
	h.Helper()
	testenv.Must(h, h.tryProlog(job, more...))
}

func (h *host) epilog(job int) error { return h.Epilog(h.Context(), testenv.Getenv(prologEnv(job)...)) }

// taskEnv is that of a task on the first node of a two-node step, whose tasks have a CPU each. Its process has ended.
func taskEnv(job, step, local int, cpus []int) []string {
	var masks []string
	for _, cpu := range cpus {
		masks = append(masks, fmt.Sprintf("0x%x%s", 1<<(cpu%4), strings.Repeat("0", cpu/4)))
	}
	return strings.Fields(fmt.Sprintf(`SLURM_JOB_ID=%d SLURM_STEP_ID=%d SLURM_PROCID=%d SLURM_LOCALID=%[3]d SLURM_NODEID=0 SLURM_STEP_NUM_NODES=2 SLURM_TASK_PID=2147483647
		SLURM_STEP_NUM_TASKS=%d SLURM_STEP_TASKS_PER_NODE=%d(x2) SLURM_CPU_BIND_TYPE=mask_cpu: SLURM_CPU_BIND_LIST=%s`,
		job, step, local, 2*len(cpus), len(cpus), strings.Join(masks, ",")))
}

// task returns a task's environment after the hook, and as an error what the hook printed.
func (h *host) task(cpus cpuset.Set, env ...string) ([]string, error) {
	task := Task{Spool: h.Spool, Root: h.Root, Getenv: testenv.Getenv(env...)}
	lines, err := TaskProlog{Task: task, CPUs: cpus, LedgerDir: h.Proc, Warning: h.Warning}.Run(h.Context())
	for line := range strings.Lines(lines) {
		if command, rest, _ := strings.Cut(strings.TrimSpace(line), " "); command == "print" {
			err = errors.Join(err, errors.New(rest))
		} else {
			env = append(env, rest)
		}
	}
	return env, err
}

// step runs a step's tasks, and returns their values of a variable between blanks, with - for none.
func (h *host) step(variable string, job, step int, cpus []int, more ...string) string {
	h.Helper()
	var values []string
	for local, cpu := range cpus {
		env, err := h.task(cpuset.Of(cpu), append(taskEnv(job, step, local, cpus), more...)...)
		testenv.Must(h, err)
		value := testenv.Getenv(env...)(variable)
		values = append(values, cmp.Or(value, "-"))
	}
	return strings.Join(values, " ")
}

const ucx = "UCX_NET_DEVICES"

func (h *host) expect(want string, job, step int, cpus []int, more ...string) {
	h.Helper()
	if got := h.step(ucx, job, step, cpus, more...); got != want {
		h.Errorf("job %d.%d on CPUs %v with %q: got %s, want %s", job, step, cpus, more, got, want)
	}
}

func (h *host) leases(job int) []cluster.Lease {
	return h.Leases(cluster.LeaseQuery{Job: cluster.JobID(job), Journals: true})
}

func (h *host) explain(job int, q Question) *Answer {
	h.Helper()
	answer, err := Explain(h.leases(job), q)
	testenv.Must(h, err)
	return answer
}

func writeFile(t testing.TB, path, text string) string {
	testenv.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	testenv.Must(t, os.WriteFile(path, []byte(text), 0o755))
	return path
}

func mustSay(t testing.TB, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), "\n") {
		t.Errorf("got %v, want one line with %q", err, words)
	}
}

// apart is a task on each socket of twoRails, and bothRails what they should get.
var apart = []int{0, 8}

const bothRails = "mlx5_0:1 mlx5_1:1"
