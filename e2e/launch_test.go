//go:build linux

package e2e

import (
	"bufio"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/placement/cpuset"
)

var (
	// plainArguments are hard to quote, but go through the launcher as they are.
	plainArguments = []string{"", "a b", `"it's"`, "$HOME", "`id`", `a\`, "*", "#", "x//y", "a\nb", "\t", "\xff\xfe", "é", "%t", "-np", "3", "--", ""}
	// awkwardArguments also hold what the launcher would act on.
	awkwardArguments = append([]string{":", "--mca", "btl", "none", "--map-by", "--app", "x", "-am"}, plainArguments...)
	appfileArguments = []string{"$HOME", `"it's"`, `a\`, "*", "a:b", "é", "-np", "3"}
)

const (
	// backwards is a binding that no launcher would choose by itself.
	backwards = "--topology node.xml --from-rankfile backwards"
	crowded   = "--topology node.xml -np 4 --map-by socket:oversubscribe --bind-to core:overload-allowed"
	unbound   = "--topology node.xml -np 3 --oversubscribe --bind-to none"
)

func (b *bench) writeBackwards() {
	host := b.hostName()
	b.write("backwards", "rank 0="+host+" slot=1\nrank 1="+host+" slot=0\n")
}

func TestThePrintedLine(t *testing.T) {
	eachLibrary(t, func(b *bench) {
		b.writeBackwards()
		b.expectLine(backwards, plainArguments...)
		b.expectLine(crowded, awkwardArguments...)

		b.write("a=b/report", b.read(b.path("report")))
		b.must(os.Symlink("../reports", b.path("a=b/reports")))
		b.expect(b.planned(unbound), "sh", "-c", b.run(words("railyard plan --format mpirun "+unbound+" -- a=b/report")...))
	})
}

func TestOpenMPIFiles(t *testing.T) {
	eachLibrary(t, func(b *bench) {
		if b.hydra {
			return
		}
		b.writeBackwards()
		b.expectAppfile(backwards, appfileArguments...)
		b.expectAppfile(crowded)
		b.expectAppfile(unbound)

		line := b.run(words("railyard plan --format mpirun --rankfile ranks " + crowded + " -- report")...)
		if strings.Contains(line, "taskset") {
			b.Errorf("the line binds by itself:\n%s", line)
		}
		b.expect(b.planned(crowded), "sh", "-c", line)

		// Where no mpirun can be asked, the text must suit them all.
		blind := "PATH=" + filepath.Dir(b.run("sh", "-c", "command -v railyard"))
		b.expect(b.planned(crowded), "sh", "-c", b.run(words(blind+" railyard plan --format mpirun "+crowded+" -- report")...))
		b.write("app", b.run(words(blind+" railyard plan --format appfile "+backwards+" -- report")...))
		b.expect(b.planned(backwards), "mpirun", "--app", "app")
	})
}

func TestRun(t *testing.T) {
	eachLibrary(t, func(b *bench) {
		b.writeBackwards()
		b.env = append(b.env, "UCX_NET_DEVICES=stale")
		b.expectRun("", backwards, awkwardArguments...)
		b.expectRun("--exec", crowded, awkwardArguments...)
		b.expect(b.unbound(b.planned(unbound)), words("railyard run "+unbound+" -- report")...)
		if left, _ := filepath.Glob(b.path("tmp/railyard*")); len(left) > 0 {
			b.Errorf("run left %v", left)
		}
	})
}

func TestRunChecksThePlanAgainstThisHost(t *testing.T) {
	t.Parallel()
	b := newBench(t, openMPI4)
	cores := twoCores(t)
	// An export made in a job that had only the second core calls it core 0.
	b.write("part.xml", strings.Replace(b.read(b.path("node.xml")), `type="Machine"`, `type="Machine" allowed_cpuset="`+hwlocMask(cores[1])+`"`, 1))
	b.expectRun("", "--topology part.xml -np 1 --bind-to core")
	b.expectRun("--exec", "--topology part.xml -np 1 --bind-to core")

	b.write("other.xml", exportWithCards([]cpuset.Set{cpuset.Of(16000), cpuset.Of(16001)}))
	if _, stderr, status := b.try(words("railyard run --topology other.xml -np 1 -- report")...); status != 1 || !strings.Contains(stderr, "CPUs 16000") {
		t.Errorf("another machine's CPUs: status %d, %s", status, stderr)
	}
}

func TestRunSwitchesToExecBeforeTheLineIsTooLong(t *testing.T) {
	eachLibrary(t, func(b *bench) {
		long := strings.Repeat("x", 40<<10)
		stdout, stderr, status := b.try(words("railyard plan --format mpirun "+crowded+" -- report", long)...)
		if status != 1 || stdout != "" || !strings.Contains(stderr, "railyard run") {
			b.Errorf("a line that is too long: status %d, %d bytes, %s", status, len(stdout), stderr)
		}
		b.expectRun("", crowded, long)
	})
}

func TestTheUsersOptionsReachEveryRank(t *testing.T) {
	eachLibrary(t, func(b *bench) {
		options := "-x 'LOCAL=a b' --mca btl_base_verbose 0"
		if b.hydra {
			options = "-env LOCAL 'a b' -genv OMPI_MCA_btl_base_verbose 0"
		}
		b.expect(b.planned(crowded, "a b", "0"), words("railyard run "+crowded, "--launcher-args", options,
			"--", "sh", "-c", `./report "$LOCAL" $OMPI_MCA_btl_base_verbose`)...)
	})
}

func TestRunPassesOnInputStatusAndSignals(t *testing.T) {
	eachLibrary(t, func(b *bench) {
		const run = "railyard run --topology node.xml -np 1 -- sh -c"
		cmd := b.command(words(run, "read -r status; exit $status")...)
		cmd.Stdin = strings.NewReader("7\n")
		if err := cmd.Run(); cmd.ProcessState.ExitCode() != 7 {
			b.Errorf("got %v, want exit status 7", err)
		}

		cmd = b.command(words(run, `trap 'echo >signalled; exit' USR1; echo ready; while sleep 0.05; do :; done`)...)
		out, err := cmd.StdoutPipe()
		b.must(err)
		b.must(cmd.Start())
		_, err = bufio.NewReader(out).ReadString('\n')
		b.must(err)
		b.must(cmd.Process.Signal(syscall.SIGUSR1))
		_ = cmd.Wait() // what a signalled job returns is the launcher's affair
		if _, err := os.Stat(b.path("signalled")); err != nil {
			b.Errorf("the rank got no signal: %v", err)
		}
	})
}

func TestExecUnderTheUsersOwnLine(t *testing.T) {
	eachLibrary(t, func(b *bench) {
		b.env = append(b.env, "RAILYARD_SERVER=unix://"+b.path("no-server"))
		b.writeBackwards()
		b.write("plan", b.run(words("railyard plan --format exec --mpi "+b.name+" "+backwards)...))
		b.expect(b.planned(backwards, "a b"), words("mpirun -np 2 railyard exec --plan plan -- report", "a b")...)

		// Each rank binds itself in a pattern that the launcher does not tell, and all four ports must be used.
		cores := twoCores(b.T)
		b.write("pattern", "#!/bin/sh\ncase $OMPI_COMM_WORLD_RANK$PMI_RANK in 0|3) c="+cores[1].String()+";; *) c="+cores[0].String()+";; esac\n"+
			"taskset -c $c railyard exec --topology node.xml --policy local --ports-per-rank 1 -- report\n")
		mpirun := "mpirun --oversubscribe --bind-to none -np 4"
		if b.hydra {
			mpirun = "mpirun -np 4"
		}
		var ports []string
		for _, rank := range b.reports(words(mpirun + " ./pattern")...) {
			ports = append(ports, rank.UCX)
		}
		slices.Sort(ports[1:3])
		ports[0], ports[3] = min(ports[0], ports[3]), max(ports[0], ports[3])
		if want := []string{"mlx4_1:1", "mlx4_0:1", "mlx4_0:2", "mlx4_1:2"}; !slices.Equal(ports, want) {
			b.Errorf("got %v, want %v", ports, want)
		}

		stdout, stderr, status := b.try(words(mpirun + " railyard exec --topology missing.xml -- echo ran")...)
		if status != 0 || strings.Count(stdout, "ran") != 4 || strings.Count(stderr, "without a choice of ports") != 1 {
			b.Errorf("without a topology: status %d, output %q, messages %q", status, stdout, stderr)
		}
	})
}

func TestExecAlone(t *testing.T) {
	testenv.Program(t, "printenv", "coreutils")
	t.Parallel()
	b := newBench(t, library{})
	const exec = "railyard exec --topology node.xml --ports-per-rank 1 -- "
	got := b.run(words("UCX_NET_DEVICES=mine " + exec + "printenv UCX_NET_DEVICES OMPI_MCA_btl_openib_if_include")...)
	if got != "mine\nmlx4_0:1\n" {
		t.Errorf("got %q; want the user's list kept and the other set", got)
	}
	b.write(".openmpi/mca-params.conf", "btl_openib_if_exclude = mlx4_0\n")
	if got := b.run(words(exec + "env")...); strings.Contains(got, "if_include") || !strings.Contains(got, "UCX_NET_DEVICES=mlx4_0:1") {
		t.Errorf("got %s; want openib left to the user's file", got)
	}
	b.write("no-interpreter", "exit 9\n")
	for program, want := range map[string]int{"no-such-program": 127, "./tmp": 126, "no-interpreter": 9} {
		if _, stderr, status := b.try(words(exec + program)...); status != want {
			t.Errorf("%s: status %d, want %d: %s", program, status, want, stderr)
		}
	}
}

func TestRankfileFlagKeepsAUsersFile(t *testing.T) {
	t.Parallel()
	b := newBench(t, library{})
	b.writeBackwards()
	before := b.read(b.path("backwards"))
	plan := "railyard plan --topology node.xml --mpi openmpi-4.1 --format mpirun --rankfile "
	stdout, stderr, status := b.try(words(plan + "backwards")...)
	if status != 2 || stdout != "" || !strings.Contains(stderr, "--from-rankfile") || b.read(b.path("backwards")) != before {
		t.Errorf("status %d, output %q, message %q", status, stdout, stderr)
	}
	b.run(words(plan + "ranks")...)
	b.run(words(plan + "ranks")...)
}
