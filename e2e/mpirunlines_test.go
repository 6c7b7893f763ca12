//go:build linux

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// probe records in its report the variable and the folder that mpirun's options set.
const probe = `#!/bin/sh
exec "$HOME/report" "${GREETING-}" "${OMPI_MCA_btl_base_verbose-}" "${PWD##*/}"
`

// seen returns what the ranks of a shell line report, less their ports. CPUs count only where the line asks for a binding.
func (b *bench) seen(line string) (ranks []string, steered bool) {
	b.Helper()
	reports := b.reports("sh", "-c", line)
	for _, r := range reports {
		if !strings.Contains(line, "bind-to") && !strings.Contains(line, "PE=") {
			r.CPUs = ""
		}
		ranks = append(ranks, fmt.Sprint(r.Host, " ", r.CPUs, " ", r.Args))
	}
	return ranks, len(reports) > 0 && !slices.ContainsFunc(reports, func(r report) bool { return r.UCX == "" })
}

// expectAsMpirun runs mpirun's options under mpirun, and under railyard run or the line that it offers if it is to refuse them.
func (b *bench) expectAsMpirun(setup, options, program string, refused bool) {
	b.Helper()
	// Open MPI 5.0 itself takes the value after these for the program.
	doubled := strings.NewReplacer(" -bind-to ", " --bind-to ", " -map-by ", " --map-by ").Replace(options)
	want, _ := b.seen(setup + " mpirun " + doubled + " " + program)
	line := setup + " railyard run --topology $HOME/node.xml " + options + " -- " + program
	if refused {
		_, stderr, status := b.try("sh", "-c", line)
		_, offered, found := strings.Cut(stderr, "place the ranks: ")
		if status != 2 || !found {
			b.Fatalf("%s: status %d, %s", line, status, stderr)
		}
		line = setup + " " + offered
	}
	if got, steered := b.seen(line); !steered || !slices.Equal(got, want) {
		b.Errorf("%s:\n got %q (with ports: %t)\nwant %q", line, got, steered, want)
	}
}

// TestLinesOfUserGuides has lines of the shapes that sites tell their users to write.
func TestLinesOfUserGuides(t *testing.T) {
	eachLibrary(t, func(b *bench) {
		b.makeHosts()
		b.write("probe", probe)
		b.write("case/solver", probe)
		b.write("nodes", "left\nleft\nright\nright\n")
		b.write("slots", "left slots=2\nright slots=2\n")
		works, refused := []string{
			"-np 4 -H left:2,right:2 -bind-to none -map-by slot -x GREETING=hello -x PATH -mca pml ob1 -mca btl ^openib",
			"-np 4 -machinefile nodes --mca btl_base_verbose 0 -report-bindings --bind-to core",
			"-np 2 -map-by ppr:1:node -hostfile slots -x GREETING='a b' --tag-output",
			"-n 3 -npernode 2 -hostfile slots --bind-to core",
			"--allow-run-as-root -N 1 --hostfile slots --timeout 100",
			"--hostfile slots --map-by ppr:1:node:PE=2 --report-bindings",
			"-np 4 --hostfile slots --bynode --bind-to-core",
		}, []string{
			"-n 2 --bind-to core --map-by slot:PE=1 --rank-by slot --report-bindings",
			"-np 2 --hostfile slots -x UCX_NET_DEVICES=mlx4_0:1",
			"-np 2 --use-hwthread-cpus",
		}
		if b.hydra {
			works, refused = []string{
				"-np 4 -ppn 2 -hosts left,right -genv GREETING hello",
				"-f nodes -n 4 -bind-to core -genvall -prepend-rank",
				"-launcher ssh -machinefile nodes -ppn 1 -env GREETING=hello",
			}, []string{"-n 2 -hosts left,right -order-nodes ascending", "-n 2 -bind-to user:1,0"}
		}
		for _, options := range works {
			b.expectAsMpirun("", options, "./probe", false)
		}
		for _, options := range refused {
			b.expectAsMpirun("", options, "./probe", true)
		}
		b.expectAsMpirun("", "-np 2 -wdir $HOME/case", "./solver", false)
		b.expectAsMpirun("", "-np 1", "./probe : -np 1 case/solver", true)

		_, stderr, _ := b.try(words("railyard run --topology node.xml -np 2 --bind-to core --report-bindings -wdir case -- solver")...)
		if len(b.reports("true")) != 2 || !strings.Contains(strings.ToLower(stderr), "rank 1 ") || strings.Contains(stderr, "not bound") {
			b.Errorf("a bare name in -wdir, with bindings reported: %s", stderr)
		}
	})
}

// TestOtherSchedulers gives each mpirun the variables of the schedulers that it was built to know.
func TestOtherSchedulers(t *testing.T) {
	eachLibrary(t, func(b *bench) {
		b.makeHosts()
		b.write("probe", probe)
		b.write("nodes", "left\nright\nright\n")
		b.write("pe", "left 1 all.q@left UNDEFINED\nright 2 all.q@right UNDEFINED\n")
		const (
			pbs        = "PBS_ENVIRONMENT=PBS_BATCH PBS_JOBID=1 PBS_NODEFILE=nodes"
			gridEngine = "SGE_ROOT=/none ARC=none JOB_ID=1 PE_HOSTFILE=pe OMPI_MCA_plm_rsh_disable_qrsh=1"
			lsf        = "LSF_BINDIR=/none LSB_MCPU_HOSTS='left 1 right 2'"
		)
		for _, setup := range map[library][]string{openMPI4: {gridEngine}, openMPI5: {pbs}, mpich: {pbs, gridEngine, lsf}}[b.library] {
			b.expectAsMpirun(setup, "--bind-to core", "./probe", false)
		}
		// One that does not know the scheduler still gets its hosts.
		for _, setup := range []string{pbs, gridEngine, lsf} {
			if got, _ := b.seen(setup + " railyard run --exec --topology node.xml -- ./probe"); len(got) != 3 || !strings.HasPrefix(got[1], "right") {
				b.Errorf("%s: got %q", setup, got)
			}
		}
	})
}

func TestAJobKeepsToTheCPUsThatItsSchedulerLeftIt(t *testing.T) {
	t.Parallel()
	b := newBench(t, openMPI4)
	second := twoCores(t)[1].String()
	inJob := func(hosts, flags string) []string {
		return append([]string{"LSB_MCPU_HOSTS=" + hosts, "RAILYARD_SETTINGS=/dev/null", "RAILYARD_SITE=/dev/null", "RAILYARD_STATE_DIR=" + b.path("tmp")},
			words("taskset -c "+second+" railyard "+flags)...)
	}
	if got := b.reports(inJob(b.hostName()+" 1", "run --bind-to core -- report")...); len(got) != 1 || got[0].CPUs != second {
		t.Errorf("got %v, want one rank on CPUs %s", got, second)
	}
	if _, stderr, status := b.try(inJob(b.hostName()+" 1 other 1", "plan --bind-to core -- a.out")...); status != 1 || !strings.Contains(stderr, "mpirun --bind-to core railyard exec") {
		t.Errorf("a part of two hosts: status %d, %s", status, stderr)
	}
}
