//go:build linux

package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/internal/testenv"
)

// startSlurm runs a cluster of the hosts left and right, with two cores each, until
// the test ends. Their names and ports are private, so it needs nothing of this machine's.
func (b *bench) startSlurm(settings ...string) {
	testenv.Program(b, "slurmctld", "slurm-wlm")
	testenv.Program(b, "munged", "munge")
	b.makeHosts()
	script, dir := filepath.Join(testenv.Root(), "e2e/testbed/slurm.sh"), b.path("slurm")
	b.must(os.Chmod(b.dir, 0o755)) // munged insists
	b.Cleanup(func() { b.run("sh", script, "stop", dir) })
	b.run("HOSTS=left right", "ON="+b.path("ssh"),
		fmt.Sprint("HARDWARE=Sockets=1 CoresPerSocket=2 ThreadsPerCore=", twoCores(b.T)[0].Len()),
		// Other clusters on this machine show in the same /proc, so their jobs must have other numbers.
		fmt.Sprint("EXTRA=SlurmdParameters=config_overrides\nSchedulerParameters=batch_sched_delay=0\nFirstJobId=", 1000*(1+rand.IntN(60000)), "\n", strings.Join(settings, "\n")),
		"sh", script, "start", dir)
	b.env = append(b.env, "SLURM_CONF="+filepath.Join(dir, "slurm.conf"))
}

func TestSrun(t *testing.T) {
	t.Parallel()
	b := newBench(t, library{})
	b.startSlurm()
	const host = "left"
	job := "--topology node.xml --hosts right," + host + " -np 4 --map-by node --bind-to core"

	args := slices.DeleteFunc(slices.Clone(awkwardArguments), func(arg string) bool { return strings.Contains(arg, "\n") })
	file := b.run(words("railyard plan --format srun "+job+" -- report", args...)...)
	b.write("THIS_FILE", file)
	usage, _, _ := strings.Cut(strings.TrimPrefix(file, "#"), "\n")
	b.expect(b.planned(job, args...), words(usage)...)

	b.expectRun("--launcher srun", job, args...)
	b.expectRun("--launcher srun", job, awkwardArguments...)

	b.writeBackwards()
	cores := twoCores(t)
	b.expect(b.planned(backwards), words(fmt.Sprintf("srun -N1 -n2 -w %s --cpu-bind=mask_cpu:%s,%s railyard exec --topology node.xml -- report",
		host, slurmMask(hwlocMask(cores[1])), slurmMask(hwlocMask(cores[0]))))...)
	b.expectVerdicts("--launcher srun --hosts right:2,"+host+":2", "srun -n 4 -w right,"+host)
}

// From Slurm 23.11 srun inherits a job's --cpus-per-task, as older ones do from SRUN_CPUS_PER_TASK.
// The one rank is planned for the job's second core, which a step of one CPU would not have.
func TestAStepHasAllOfItsJobsCPUs(t *testing.T) {
	c := newCluster(t, library{})
	job := "--topology node.xml --hosts left -np 1 --bind-to core --cpu-set " + twoCores(t)[1].String()
	for _, script := range []string{
		"railyard run --launcher srun " + job + " -- ./report",
		"railyard plan --format srun " + job + " -- ./report >THIS_FILE; $(sed -n '1s/^#//p' THIS_FILE)",
	} {
		// The wrapper shows the CPUs that Slurm gave the step, which only cgroups would enforce.
		c.write("report", "#!/bin/sh\nscontrol show step $SLURM_JOB_ID.$SLURM_STEP_ID\n")
		output := c.read(c.path(c.batch("-w left -n2 -c1", "export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK; "+script) + ".out"))
		if want := fmt.Sprintf(" CPUs=%d ", 2*twoCores(t)[0].Len()); !strings.Contains(output, want) || strings.Contains(output, "srun:") {
			t.Errorf("%s: want%sin\n%s", script, want, output)
		}
	}
}

func slurmMask(hwloc string) string { return strings.ReplaceAll(hwloc, ",0x", "") }
