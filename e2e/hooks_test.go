//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/placement/topology"
)

const (
	allPorts = "mlx4_0:1 mlx4_0:2 mlx4_1:1 mlx4_1:2"
	twoEach  = "srun -N2 --ntasks-per-node=2"
	// spread is what its tasks get: each the first port of the card on its socket.
	spread = "mlx4_0:1 mlx4_1:1 mlx4_0:1 mlx4_1:1"
)

func TestHooksGiveTasksTheirPorts(t *testing.T) {
	c := newCluster(t, library{})
	const job = "--topology node.xml --site site.toml --hosts left,right -np 4 --bind-to core --map-by "
	c.within("block", func(c *slurmCluster) { c.expect(c.planned(job+"core"), words(twoEach+" -m block ./report")...) })
	c.within("cyclic", func(c *slurmCluster) { c.expect(c.planned(job+"node"), words(twoEach+" -m cyclic ./report")...) })
	for _, options := range []string{"--cpu-bind=none", "--cpus-per-task=2"} {
		c.within(options, func(c *slurmCluster) {
			ports := c.ports("RAILYARD_PORTS_PER_RANK=1 salloc -N2 -n4 srun -n8 --overcommit " + options)
			for host := range slices.Chunk(ports, 4) {
				if slices.Sort(host); strings.Join(host, " ") != allPorts {
					c.Errorf("a host's four tasks got %q, want a port each", host)
				}
			}
		})
	}
	c.within("the real binding counts", func(c *slurmCluster) {
		cores := twoCores(c.T)
		c.expectPorts(fmt.Sprintf("%s --cpu-bind=mask_cpu:%s,%s", twoEach, slurmMask(hwlocMask(cores[1])), slurmMask(hwlocMask(cores[0]))),
			"mlx4_1:1 mlx4_0:1 mlx4_1:1 mlx4_0:1")
	})
	c.within("another user", func(c *slurmCluster) {
		c.must(os.Chmod(c.path("reports"), 0o777))
		const nobody = "setpriv --reuid=65534 --regid=65534 --clear-groups "
		c.expectPorts(nobody+twoEach, spread)
	})
	c.within("what is left alone", func(c *slurmCluster) {
		c.expectPorts("srun -N1 -n2", "- -")
		c.expectPorts("RAILYARD_POLICY=off "+twoEach, "- - - -")
		c.expectPorts("UCX_NET_DEVICES=mine "+twoEach, "mine mine mine mine")
		// The script is submitted by a task, and inherits its step's variables.
		c.run(words(twoEach+" sh -c", `[ $SLURM_PROCID != 0 ] || sbatch -N1 -n1 -o /dev/null --wrap 'echo "[$UCX_NET_DEVICES]" >new; mv new nested'`)...)
		if c.await("the script", func() bool { return c.exists("nested") }); c.read(c.path("nested")) != "[]\n" {
			c.Errorf("a batch script got %s", c.read(c.path("nested")))
		}
	})
	c.within("explain after the end", func(c *slurmCluster) {
		c.startAgents()
		id := c.batch("-N2 -n4", "srun true; UCX_TLS=tcp srun true")
		c.await("the job's end", func() bool {
			out, _, _ := c.try(words(fromServer + "railyard job show --format json " + id)...)
			return strings.Count(out, `"ended"`) == 2
		})
		var answer struct {
			Host  string
			Ports []struct{ Name, Reason string }
		}
		c.must(json.Unmarshal([]byte(c.run(words(fromServer+"railyard explain --format json --rank 3 --job "+id+".0")...)), &answer))
		if got, want := fmt.Sprint(answer), "{right [{mlx4_0:1 too-far} {mlx4_0:2 too-far} {mlx4_1:1 chosen} {mlx4_1:2 no-better}]}"; got != want {
			c.Errorf("got %s, want %s", got, want)
		}
		why := strings.Join(strings.Fields(c.run(words(fromServer+"railyard explain --job "+id)...)), " ")
		if !strings.Contains(why, "UCX_TLS leaves out verbs") || !strings.Contains(why, "batch script") {
			c.Errorf("it does not say why the hook did nothing: %s", why)
		}
	})
	c.within("a lone task's workers keep every usable port", func(c *slurmCluster) {
		c.drain("right", "mlx4_1:2")
		c.trees["right"].SetState("mlx4_0:2", topology.Down)
		got := c.run(words("srun -N2 -n2 sh -c", `for i in 1 2 3 4 5 6 7 8; do sh -c 'echo $SLURMD_NODENAME=$UCX_NET_DEVICES' & done; wait`)...)
		if strings.Count(got, "left=\n") != 8 || strings.Count(got, "right=mlx4_0:1,mlx4_1:1\n") != 8 {
			c.Errorf("got\n%s", got)
		}
	})
	c.expectNoDrainedNode()
}

func TestAHooksErrorShowsInTheJobsOutput(t *testing.T) {
	c := newCluster(t, library{})
	expectOnce := func(words, output string) {
		t.Helper()
		if strings.Count(output, words) != 1 {
			t.Errorf("want %q once in\n%s", words, output)
		}
	}
	expectOnce(`RAILYARD_POLICY is "fast"`, c.run(words("RAILYARD_POLICY=fast "+twoEach+" true")...))
	c.write("railyard.env", c.read(c.path("railyard.env"))+"RAILYARD_POLCY=off\n")
	expectOnce("RAILYARD_POLCY", c.read(c.path(c.batch("-N2 -n4", "srun true; srun true")+".out")))
	c.write("task-prolog", strings.Replace(c.read(c.path("task-prolog")), "railyard slurm", "not-installed slurm", 1))
	expectOnce("on left: the program is missing", c.run(words("srun -w left -n2 true")...))
	c.expectNoDrainedNode()
}

func TestObservingAndSummingUp(t *testing.T) {
	c := newCluster(t, library{})
	c.write("railyard.env", c.read(c.path("railyard.env"))+"RAILYARD_POLICY=observe\n")
	c.expectPorts(twoEach, "- - - -")
	array := strings.TrimSpace(c.run(words("sbatch --parsable --wait -o /dev/null --array=0-1 --wrap true")...))
	c.run(words("srun -w left -n2 : -w right -n2 true")...)
	c.await("the jobs' ends", func() bool { return len(c.leases(fromServer)) == 0 })
	list := c.run(words(fromServer + "railyard job list --since 1h")...)
	for _, want := range []string{"Spread: 3 of 5 jobs (3 only observed)", "Modelled gain", "batch-script: 2 jobs"} {
		if !strings.Contains(list, want) {
			t.Errorf("want %q in\n%s", want, list)
		}
	}
	// An array's last task keeps the array's number, so its first has the next, and the heterogeneous job the two after that.
	first, _ := strconv.Atoi(array)
	for name, want := range map[string]string{
		array + "_0":              fmt.Sprintf(`(?s)\n%d .*batch-script`, first+1),
		fmt.Sprint(first+2, "+1"): fmt.Sprintf(`(?s)\n%d .*ranks 2-3 on right: spread`, first+3),
	} {
		if got := c.run(words(fromServer + "railyard job show " + name)...); !regexp.MustCompile(want).MatchString(got) {
			t.Errorf("job %s: want %s in\n%s", name, want, got)
		}
	}
}

// offered prints the devices that UCX and Open MPI's openib would really take, from their variables and files together, and UCX's warnings of unused variables.
const offered = `#!/bin/sh
ucx_info -w -u t | grep unused
ucx=$(ucx_info -c | sed -n 's/^UCX_NET_DEVICES=//p')
openib=$(ompi_info --parsable --param btl openib --level 9 | sed -n 's/.*:btl_openib_if_include:value://p' | tr -d '"')
echo "offered $(hostname) $ucx ${openib:-all}"
`

func TestNoRankIsOfferedADrainedPort(t *testing.T) {
	withUCX := filepath.Join(testenv.Dir(t, "RAILYARD_TEST_MPI_DIR", "a folder with ompi5 installed in it"), "ompi5/bin")
	c := newCluster(t, openMPI4)
	c.write("offered", offered)
	c.must(os.Symlink(filepath.Join(withUCX, "ucx_info"), c.path("bin/ucx_info")))
	// The hosts share a state directory here, whose link to "this node" goes to the first that runs a job.
	c.run(words("srun -w left true")...)
	c.drain("left", "mlx4_0:1")
	c.drain("right", "mlx4_1:2")
	const leftAll, rightAll = "mlx4_0:2,mlx4_1:1,mlx4_1:2", "mlx4_0:1,mlx4_0:2,mlx4_1:1"
	expect := func(how, output string, ranks int, left, right string) {
		t.Helper()
		if strings.Count(output, "offered left "+left)+strings.Count(output, "offered right "+right) != ranks || strings.Contains(output, "-----") || strings.Contains(output, "unused") {
			t.Errorf("%s: want %d ranks with %q on left and %q on right in\n%s", how, ranks, left, right, output)
		}
	}
	both := func(list string) string { return list + " " + list + "\n" }
	expect("one host", c.run(words("srun -w left -n2 ./offered")...), 2, both(leftAll), "")
	if got := c.run(words(twoEach + " ./offered")...); strings.Count(got, "offered") != 4 ||
		regexp.MustCompile(`left.*(mlx4_0:1|all)|right.*(mlx4_1:2|all)`).MatchString(got) {
		t.Errorf("two hosts:\n%s", got)
	}
	output := func(options, script string) string { return c.read(c.path(c.batch(options, script) + ".out")) }
	expect("mpirun on one host", output("-w left -n2", "mpirun ./offered"), 2, both(leftAll), "")
	if got := output("-w left -n2", "railyard run -- true"); strings.Contains(got, "from your environment") {
		t.Errorf("run took the hook's lists for the user's:\n%s", got)
	}
	expect("mpirun on two", output("-N2 -n4", "mpirun ./offered"), 4, both(leftAll), both(rightAll))

	preset := c.run(words("UCX_NET_DEVICES=mlx4_0:1,mlx4_1:2 " + twoEach + " ./offered")...)
	expect("a preset list", preset, 4, "mlx4_1:2 ", "mlx4_0:1 ")
	if strings.Count(preset, "took mlx4_0:1 out of UCX_NET_DEVICES") != 1 || strings.Count(preset, "took mlx4_1:2 out of UCX_NET_DEVICES") != 1 {
		t.Errorf("each host should say once what it took out:\n%s", preset)
	}

	// The server has never heard of ghost, and this machine stands in for it.
	plan := c.run(words("SLURMD_NODENAME=left SLURM_JOB_NODELIST=right,ghost SLURM_TASKS_PER_NODE=2,1 railyard plan --format env --ports-per-rank 4")...)
	if strings.Count(plan, "mlx4_1:2") == 0 || regexp.MustCompile(`right.*mlx4_1:2`).MatchString(plan) {
		t.Errorf("beside an unregistered host:\n%s", plan)
	}
	c.expectNoDrainedNode()
}

func TestAPlanThatIsOlderThanADrain(t *testing.T) {
	c := newCluster(t, openMPI4)
	c.run(words("srun -w left true")...) // as above
	c.expectPorts(twoEach, spread)
	plan := "railyard plan --server unix://" + c.path("socket") + " --hosts left,right -np 4 --map-by socket --bind-to core --ports-per-rank 1 --format "
	var stored struct{ ID string }
	c.must(json.Unmarshal([]byte(c.run(words(plan+"json")...)), &stored))
	c.write("saved", c.run(words(plan+"exec")...))
	c.drain("left", "mlx4_0:1")
	c.drain("right", "mlx4_1:1")
	run := "railyard run --plan " + stored.ID
	for script, want := range map[string]string{
		run:                               "mlx4_0:2 mlx4_1:1 mlx4_0:1 mlx4_1:2",
		run + " --launcher srun":          "mlx4_0:2 mlx4_1:1 mlx4_0:1 mlx4_1:2",
		"srun railyard exec --plan saved": "mlx4_0:2,mlx4_1:1,mlx4_1:2 mlx4_1:1 mlx4_0:1 mlx4_0:1,mlx4_0:2,mlx4_1:2",
		"UCX_NET_DEVICES=mlx4_0:1,mlx4_1:1 srun railyard exec --plan saved": "mlx4_1:1 mlx4_1:1 mlx4_0:1 mlx4_0:1",
	} {
		output := c.read(c.path(c.batch("-N2 -n4", script+" -- ./report") + ".out"))
		var ucx []string
		for _, r := range c.reports("true") {
			if ucx = append(ucx, r.UCX); r.OpenIB == "" || strings.Contains(r.OpenIB, map[string]string{"left": "mlx4_0:1", "right": "mlx4_1:1"}[r.Host]) {
				t.Errorf("%s: a rank got %+v\n%s", script, r, output)
			}
		}
		if strings.Join(ucx, " ") != want {
			t.Errorf("%s: got %q, want %s\n%s", script, ucx, want, output)
		}
	}
}

func TestMpirunInsideAnAllocation(t *testing.T) {
	c := newCluster(t, openMPI4)
	const job = "--topology node.xml --hosts left,right -np 4 --map-by socket --bind-to core"
	expectBatch := func(c *slurmCluster, want []report, options, script string) {
		c.Helper()
		c.batch(options, script)
		c.expect(want, "true")
	}
	c.within("nothing is inherited", func(c *slurmCluster) {
		c.batch("-N2 -n4", "mpirun ./report")
		if got := c.reports("true"); len(got) != 4 || slices.ContainsFunc(got, func(r report) bool { return r.UCX+r.OpenIB != "" }) {
			c.Errorf("got %+v", got)
		}
	})
	c.within("whole nodes", func(c *slurmCluster) {
		expectBatch(c, c.planned(job), "-N2 -n4", "railyard plan --format appfile -- report >app; mpirun --app app")
		expectBatch(c, c.planned(job), "-N2 -n4", "mpirun --bind-to core railyard exec -- report")
		expectBatch(c, c.planned("--topology node.xml --hosts left,right -np 2 --map-by node:PE=2"), "-N2 -n2 -c2", "railyard run -- report")
	})
	c.within("a partly allocated node", func(c *slurmCluster) {
		c.start(words("srun -w right -n1 sh -c", "touch first; exec sleep 600")...)
		c.Cleanup(func() { c.run("scancel", "--partition=test") })
		c.await("the first job", func() bool { return c.exists("first") })
		cores := twoCores(c.T)
		want := []report{
			{Host: "left", CPUs: cores[0].String(), UCX: "mlx4_0:1"}, {Host: "left", CPUs: cores[1].String(), UCX: "mlx4_1:1"},
			{Host: "right", CPUs: cores[1].String(), UCX: "mlx4_1:1"},
		}
		for i := range want {
			want[i].OpenIB, want[i].Args = want[i].UCX, []string{}
		}
		expectBatch(c, want, "-N2 -n3", "railyard plan --format appfile -- report >app; mpirun --app app")
		expectBatch(c, want, "-N2 -n3", "railyard run -- report")
	})
}

func (c *slurmCluster) exists(name string) bool {
	_, err := os.Stat(c.path(name))
	return err == nil
}

// startSharing starts a job of two tasks on one core of each host, and returns its ID and its ports on left.
func (c *slurmCluster) startSharing(name string) (id string, ports []string) {
	c.start(words("srun -N2 -n4 --overcommit sh -c", `f=$0.$SLURM_PROCID; echo $SLURM_JOB_ID $UCX_NET_DEVICES >$f.new; mv $f.new $f
		while [ ! -e $0.stop ]; do sleep 0.1; done`, name)...)
	for rank := range 2 {
		file := fmt.Sprint(name, ".", rank)
		c.await(file, func() bool { return c.exists(file) })
		fields := strings.FieldsFunc(c.read(c.path(file)), func(r rune) bool { return r <= ' ' || r == ',' })
		id, ports = fields[0], append(ports, fields[1:]...)
	}
	slices.Sort(ports)
	return id, ports
}

func TestJobsThatShareNodes(t *testing.T) {
	c := newCluster(t, library{})
	c.startAgents()
	first, firstPorts := c.startSharing("first")
	second, secondPorts := c.startSharing("second")
	if all := slices.Sorted(slices.Values(slices.Concat(firstPorts, secondPorts))); strings.Join(all, " ") != allPorts {
		t.Errorf("the jobs got %s and %s, want a port for each task", firstPorts, secondPorts)
	}
	awaitLeases := func(want map[string]string) {
		t.Helper()
		c.await(fmt.Sprint("the leases ", want), func() bool {
			return fmt.Sprint(c.leases(fromServer)) == fmt.Sprint(want) && fmt.Sprint(c.leases("")) == fmt.Sprint(want)
		})
	}
	awaitLeases(map[string]string{first: strings.Join(firstPorts, ","), second: strings.Join(secondPorts, ",")})
	c.write("first.stop", "")
	awaitLeases(map[string]string{second: strings.Join(secondPorts, ",")})
	c.run("scancel", second)
	awaitLeases(nil)

	c.must(os.Remove(c.path("slurm/hooks/Epilog")))
	c.expectPorts(twoEach, spread)
	awaitLeases(nil)
	c.expectNoDrainedNode()
}

func TestJobsOutliveTheServer(t *testing.T) {
	c := newCluster(t, library{})
	c.drain("right", "mlx4_1:1")
	const want = "mlx4_0:1 mlx4_1:1 mlx4_0:1 mlx4_1:2"
	// The mishap comes between a job's prolog and its epilog, and the next job starts after it.
	survive := func(name string, mishap func(), logged string) {
		t.Helper()
		c.write("syslog", "")
		running := c.command(words("salloc -N2 -n4 sh -ec", "srun touch $0; while [ ! -e $0.go ]; do sleep 0.1; done; srun ./report", name)...)
		c.must(running.Start())
		c.await("the job", func() bool { return c.exists(name) })
		mishap()
		c.write(name+".go", "")
		c.must(running.Wait())
		c.expectPorts("true", want)
		c.expectPorts(twoEach, want)
		c.await("the log", func() bool { return strings.Contains(c.read(c.path("syslog")), logged) })
		c.expectNoDrainedNode()
	}

	survive("stopped", func() { c.must(c.server.Process.Signal(syscall.SIGSTOP)) }, "did not answer in time")
	c.must(c.server.Process.Signal(syscall.SIGCONT))
	survive("cut-off", func() {
		c.must(os.Remove(c.path("right.socket")))
		mute, err := net.Listen("unix", c.path("right.socket"))
		c.must(err)
		t.Cleanup(func() { mute.Close() })
	}, "right.socket did not answer")
	survive("killed", func() { c.must(c.server.Process.Kill()) }, "no server answers")

	c.batch("-w left -n2", "railyard run --launcher srun -- report")
	c.expectPorts("true", "mlx4_0:1 mlx4_1:1")
}
