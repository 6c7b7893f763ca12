package slurm

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/internal/node/rank"
	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// withDrains returns a host that has started job 1 with these devices drained.
func withDrains(t *testing.T, node *topology.Node, devices ...string) *host {
	h, server := newHost(t, "n1", node), newServer(t, "")
	h.serve(server)
	h.prolog(9)
	for _, device := range devices {
		testenv.Must(t, server.Drain(t.Context(), "n1", device, "flaps"))
	}
	h.prolog(1)
	return h
}

func TestStepsThatAreNotSpreadKeepOffADrainedPort(t *testing.T) {
	h := withDrains(t, twoRails(), "mlx5_0")
	h.expect(secondRail, 1, 0, apart, "SLURM_STEP_NUM_NODES=1")
	if port := h.explain(1, Question{Rank: 1, Device: "mlx5_0"}).Ports[0]; !strings.Contains(port.Detail, "flaps") {
		t.Errorf("got %+v", port)
	}
	h.expect(secondRail, 1, 0, apart, "SLURM_STEP_ID=", "SLURM_JOB_NUM_NODES=1")
	h.expect("- -", 1, 1, apart, "RAILYARD_POLICY=off")
	h.expect("- -", 1, 2, apart, "RAILYARD_POLICY=observe", "SLURM_STEP_NUM_NODES=1")
	h.expect("- -", 1, 3, apart, "UCX_TLS=tcp")
	if got := h.step("OMPI_MCA_btl_openib_if_include", 1, 4, apart, "UCX_TLS=tcp"); got != secondRail {
		t.Errorf("beside UCX over TCP, openib got %s", got)
	}
	env, err := h.task(cpuset.Of(0), append(taskEnv(1, 5, 0, apart), "RAILYARD_POLICY=fast")...)
	if mustSay(t, err, `"fast"`); testenv.Getenv(env...)(ucx) != "mlx5_1:1" {
		t.Errorf("under a mistyped policy it got %q", env)
	}
}

func TestABatchScriptAndMpirunsDaemonCanStillChooseTCP(t *testing.T) {
	node := twoRails()
	node.Ports()[0].Netdev, node.Ports()[1].Netdev = "ib0", "ib1"
	h := withDrains(t, node, "mlx5_0")
	var routes string
	for _, name := range []string{"eth0", "eth0", "ib0", "ib0.8001", "ib1", "docker0", "unplugged"} {
		routes += name + "\t0000010A\t00000000\t0001\t0\t0\t0\t0000FFFF\n"
		h.tree.Write("sys/class/net/"+name+"/carrier", "1")
	}
	h.tree.Write("proc/net/route", routes)
	h.tree.Write("sys/class/net/docker0/bridge/stp_state", "0")
	h.tree.Write("sys/class/net/unplugged/carrier", "0")
	for own, want := range map[string]string{"": "mlx5_1:1,eth0,ib1", "mlx5_0:1,mlx5_1:1": "mlx5_1:1"} {
		env, _ := h.task(cpuset.Of(0), "SLURM_JOB_ID=1", "SLURM_JOB_NUM_NODES=1", ucx+"="+own) // it says what it took out
		if got := testenv.Getenv(env...)(ucx); got != want {
			t.Errorf("with a list of %q: got %s, want %s", own, got, want)
		}
	}
	h.expect("mlx5_1:1,eth0,ib1", 1, 0, []int{0})
	h.expect("mlx5_1:1,eth0,ib1", 1, 1, []int{0}, "SLURM_STEP_NUM_NODES=1")
	h.expect(secondRail, 1, 2, apart)
}

func TestABatchScriptOfSeveralHostsGetsFiles(t *testing.T) {
	h := withDrains(t, registrytest.Machine(t, "eight-rail-gpu.xml").Node, "mlx5_0")
	script := []string{"SLURM_JOB_ID=1", "SLURM_JOB_NUM_NODES=2", "HOME=" + h.Root}
	env, err := h.task(cpuset.Of(0), script...)
	testenv.Must(t, err)
	get := testenv.Getenv(env...)
	if strings.Contains(strings.Join(env, " "), "mlx5") {
		t.Errorf("mpirun could forward a device of this host: %q", env)
	}
	for path, want := range map[string]string{
		get("UCX_CONFIG_DIR") + "/ucx.conf":        "UCX_NET_DEVICES=mlx5_1:1,",
		get("NCCL_CONF_FILE"):                      "NCCL_IB_HCA==mlx5_1:1,",
		get("OMPI_MCA_mca_base_envar_file_prefix"): "-mca btl_openib_if_include mlx5_1:1,",
	} {
		if text, err := os.ReadFile(path); err != nil || !strings.HasPrefix(string(text), want) {
			t.Errorf("%s: got %q, %v; want %s", path, text, err, want)
		}
	}
	if got := h.step("UCX_CONFIG_DIR", 1, 0, apart, env[len(script):]...); got != "- -" {
		t.Errorf("the script's tasks keep %s", got)
	}

	env, err = h.task(cpuset.Of(0), append(script, "UCX_CONFIG_DIR=/mine")...)
	if mustSay(t, err, "UCX_NET_DEVICES"); testenv.Getenv(env...)("UCX_CONFIG_DIR") != "/mine" {
		t.Errorf("got %q", env)
	}
}

func TestAPresetListLosesTheDrainedPortOfItsOwnHost(t *testing.T) {
	const preset = ucx + "=mlx5_0:1,mlx5_1:1"
	env, err := withDrains(t, fourRails(), "mlx5_0").task(cpuset.Of(0), "SLURM_JOB_ID=1", "SLURM_JOB_NUM_NODES=2", preset)
	if mustSay(t, err, "took mlx5_0:1 out of "+ucx); testenv.Getenv(env...)(ucx) != "mlx5_1:1" {
		t.Errorf("got %q", env)
	}
	// The script's steps start from the user's own list again.
	withDrains(t, fourRails()).expect("mlx5_0:1,mlx5_1:1 mlx5_0:1,mlx5_1:1", 1, 0, apart, env...)
	env, err = withDrains(t, fourRails(), "mlx5_1").task(cpuset.Of(0), append(env, taskEnv(1, 0, 0, apart)...)...)
	if mustSay(t, err, "took mlx5_1:1"); testenv.Getenv(env...)(ucx) != "mlx5_0:1" {
		t.Errorf("got %q", env)
	}
}

func TestAJobIsToldWhenEveryPortIsDrained(t *testing.T) {
	h := withDrains(t, twoRails(), "mlx5_0", "mlx5_1")
	for step, more := range []string{"SLURM_STEP_NUM_NODES=2", "SLURM_STEP_NUM_NODES=1"} {
		h.prolog(1)
		_, err := h.task(cpuset.Of(0), append(taskEnv(1, step, 0, apart), more)...)
		mustSay(t, err, "may use the drained or excluded mlx5_0:1 and mlx5_1:1")
	}
}

func TestAMiscabledPortIsKeptOff(t *testing.T) {
	h := newHost(t, "n1", twoRails())
	h.prolog(1)
	job := h.job(liveJobs, 1)
	g, err := job.grant()
	g.Miscabled = []string{"mlx5_0:1"}
	testenv.Must(t, oneLine(err, job.save(g)))
	h.expect(secondRail, 1, 0, apart)
	if port := h.explain(1, Question{Device: "mlx5_0"}).Ports[0]; !strings.Contains(port.Detail, "cabled to another subnet") {
		t.Errorf("got %+v", port)
	}
}

func TestAJobIsToldOfAFaultOnce(t *testing.T) {
	h := newHost(t, "n1", twoRails())
	h.prolog(1)
	h.Warning = errors.New("a mistyped setting")
	var printed []error
	for step := range 2 {
		for local, cpu := range apart {
			_, err := h.task(cpuset.Of(cpu), taskEnv(1, step, local, apart)...)
			printed = append(printed, err)
		}
	}
	mustSay(t, errors.Join(printed...), "a mistyped setting")
}

func TestAnObservedJobIsRecorded(t *testing.T) {
	h := newHost(t, "n1", fourRails())
	h.prolog(1)
	// UCX would take the socket's two cards and leave the other two idle.
	h.expect("- - - -", 1, 0, []int{0, 1, 2, 3}, "RAILYARD_POLICY=observe")
	h.expect("- -", 1, 1, apart, "SLURM_STEP_NUM_NODES=1")
	job := Summarize(h.leases(1))[0]
	if job.Outcome != rank.Spread || !job.Observed || job.Gain == nil || *job.Gain < 1.2 || len(job.Hosts[0].Ports) > 0 {
		t.Errorf("got %+v", job)
	}
	if got := h.explain(1, Question{Step: "0"}).Summary; !strings.Contains(got, "It gets mlx5_") || !strings.Contains(got, "only observed") {
		t.Errorf("got %s", got)
	}
}
