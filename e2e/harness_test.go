//go:build linux

package e2e

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/railyard-hpc/railyard/internal/testenv"
)

func TestMain(m *testing.M) {
	// munged and the tests' other users must reach the files that the tests write.
	syscall.Umask(0o022)
	m.Run()
}

// library is an installed MPI.
type library struct {
	name string
	// folder is under RAILYARD_TEST_MPI_DIR, and empty for the system's own.
	folder string
	hydra  bool
}

var (
	openMPI3  = library{name: "openmpi-3.1", folder: "ompi3"}
	openMPI4  = library{name: "openmpi-4.1"}
	openMPI5  = library{name: "openmpi-5.0", folder: "ompi5"}
	mpich     = library{name: "mpich", folder: "mpich", hydra: true}
	libraries = []library{openMPI3, openMPI4, openMPI5, mpich}
)

// bench is a working directory with node.xml and the program report in it, and one MPI on PATH.
type bench struct {
	*testing.T
	library
	dir string
	env []string
	// enter goes before every command.
	enter []string
}

func eachLibrary(t *testing.T, test func(*bench)) {
	t.Parallel()
	for _, l := range libraries {
		t.Run(l.name, func(t *testing.T) {
			t.Parallel()
			test(newBench(t, l))
		})
	}
}

// newBench takes the zero library for a test that starts no mpirun.
func newBench(t *testing.T, l library) *bench {
	// Not t.TempDir, whose path is too long for the sockets that launchers put in it.
	dir, err := os.MkdirTemp("", "e2e")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	b := &bench{T: t, library: l, dir: dir}
	path := []string{filepath.Dir(testenv.Railyard(t)), filepath.Join(dir, "bin")}
	switch {
	case l.folder != "":
		bin := filepath.Join(testenv.Dir(t, "RAILYARD_TEST_MPI_DIR", "a folder with ompi3, ompi5 and mpich installed in it"), l.folder, "bin")
		if l == openMPI3 {
			// It has no variable that lets root run it.
			b.write("bin/mpirun", fmt.Sprintf("#!/bin/sh\nexec %s/mpirun --allow-run-as-root \"$@\"\n", bin))
		}
		path = append(path, bin)
	case l.name != "":
		testenv.Program(t, "orted", "openmpi-bin")
	}
	b.env = []string{
		"PATH=" + strings.Join(append(path, os.Getenv("PATH")), ":"), "HOME=" + dir, "TMPDIR=" + b.path("tmp"),
		"OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
	}
	b.env = append(b.env, testenv.OwnFiles()...)
	b.write("tmp/.keep", "")
	b.write("reports/.keep", "")
	b.write("report", b.read(filepath.Join(testenv.Root(), "e2e/testdata/report")))
	b.write("node.xml", exportWithCards(twoCores(t)))
	return b
}

// unset takes the variables whose names start so out of the commands' environment.
func (b *bench) unset(prefix string) {
	b.env = slices.DeleteFunc(b.env, func(word string) bool { return strings.HasPrefix(word, prefix) })
}

func (b *bench) path(name string) string { return filepath.Join(b.dir, name) }

func (b *bench) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *bench) read(path string) string {
	b.Helper()
	data, err := os.ReadFile(path)
	b.must(err)
	return string(data)
}

// write keeps other tests from forking meanwhile, as a child that held the file open would keep it from being run.
func (b *bench) write(name, text string) {
	b.Helper()
	b.must(os.MkdirAll(filepath.Dir(b.path(name)), 0o755))
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	b.must(os.WriteFile(b.path(name), []byte(text), 0o755))
}

// command looks the program up on the bench's PATH.
func (b *bench) command(words ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	b.Cleanup(cancel)
	words = slices.Concat(b.enter, []string{"env"}, words)
	cmd := exec.CommandContext(ctx, words[0], words[1:]...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = b.dir, b.env, 10*time.Second
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	return cmd
}

// try returns a command's outputs and exit status.
func (b *bench) try(words ...string) (stdout, stderr string, status int) {
	for attempt := 1; ; attempt++ {
		var out, errOut bytes.Buffer
		cmd := b.command(words...)
		cmd.Stdout, cmd.Stderr = &out, &errOut
		b.must(cmd.Start())
		// With or without railyard, Open MPI 5.0 hangs on about one in fifty jobs of two hosts whose ranks exit at once.
		patience := time.AfterFunc(20*time.Second, func() {
			if b.library == openMPI5 && attempt < 3 {
				_ = cmd.Cancel() // it may have just ended
			}
		})
		_ = cmd.Wait() // the status says it all
		if status := cmd.ProcessState.ExitCode(); patience.Stop() || status == 0 || b.library != openMPI5 || attempt == 3 {
			return out.String(), errOut.String(), status
		}
		b.Logf("%.200q hung; starting it again", words)
	}
}

func (b *bench) run(words ...string) string {
	b.Helper()
	stdout, stderr, status := b.try(words...)
	if status != 0 {
		b.Fatalf("%.2000q: exit status %d\n%s%s", words, status, stdout, stderr)
	}
	return stdout
}

// words splits text at spaces and appends the rest as they are.
func words(text string, rest ...string) []string { return append(strings.Fields(text), rest...) }

// report is what a rank was given.
type report struct {
	Host, CPUs, UCX, OpenIB string
	Args                    []string
}

// planned returns what the ranks of a job should report.
func (b *bench) planned(job string, args ...string) []report {
	b.Helper()
	var plan struct {
		Ranks []struct {
			Host, CPUs string
			Ports      []string
		}
	}
	b.must(json.Unmarshal([]byte(b.run(words("railyard plan --format json --mpi "+cmp.Or(b.name, "openmpi")+" "+job)...)), &plan))
	var reports []report
	for _, rank := range plan.Ranks {
		r := report{Host: rank.Host, CPUs: rank.CPUs, UCX: strings.Join(rank.Ports, ","), Args: append([]string{}, args...)}
		if r.UCX == "" {
			b.Fatalf("a rank of %s has no port", job)
		}
		if !b.hydra {
			r.OpenIB = r.UCX
		}
		reports = append(reports, r)
	}
	return reports
}

// reports runs a command and returns what its ranks reported.
func (b *bench) reports(command ...string) []report {
	b.Helper()
	b.run(command...)
	var reports []report
	for rank := 0; ; rank++ {
		path := b.path("reports/" + strconv.Itoa(rank))
		if _, err := os.Stat(path); err != nil {
			return reports
		}
		fields := strings.Split(b.read(path), "\x00")
		b.must(os.Remove(path))
		reports = append(reports, report{Host: fields[0], CPUs: fields[1], UCX: fields[2], OpenIB: fields[3], Args: fields[4 : len(fields)-1]})
	}
}

func (b *bench) expect(want []report, command ...string) {
	b.Helper()
	if diff := gocmp.Diff(want, b.reports(command...)); diff != "" {
		b.Errorf("%.600q: -planned +reported:\n%.3000s", command, diff)
	}
}

// expectLine prints the job's line and runs it with sh.
func (b *bench) expectLine(job string, args ...string) {
	b.Helper()
	b.expect(b.planned(job, args...), "sh", "-c", b.run(words("railyard plan --format mpirun "+job+" -- report", args...)...))
}

func (b *bench) expectAppfile(job string, args ...string) {
	b.Helper()
	b.write("app", b.run(words("railyard plan --format appfile "+job+" -- report", args...)...))
	b.expect(b.planned(job, args...), "mpirun", "--app", "app")
}

func (b *bench) expectRun(flags, job string, args ...string) {
	b.Helper()
	b.expect(b.planned(job, args...), words("railyard run "+flags+" "+job+" -- report", args...)...)
}

func (b *bench) await(what string, done func() bool) {
	b.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.Fatalf("gave up waiting for %s", what)
		}
	}
}

// start runs a command until the test ends.
func (b *bench) start(words ...string) *exec.Cmd {
	cmd := b.command(words...)
	b.must(cmd.Start())
	b.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have ended
		_ = cmd.Wait()
	})
	return cmd
}

// hostName returns the short name of the host on which the bench runs commands, which may be a namespace.
func (b *bench) hostName() string {
	name, _, _ := strings.Cut(strings.TrimSpace(b.run("cat", "/proc/sys/kernel/hostname")), ".")
	return name
}
