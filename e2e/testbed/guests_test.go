//go:build linux

package testbed

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/railyard-hpc/railyard/client/launch"
	"github.com/railyard-hpc/railyard/internal/testenv"
)

// library is one of Open MPI 4's two ways to drive the rails.
type library struct {
	name string
	// options make a plain mpirun use it, and keep it off the management network.
	options string
}

var (
	openIB    = library{"openib", "--mca pml ob1 --mca btl self,vader,openib"}
	ucx       = library{"ucx", "--mca pml ucx -x " + ucxOnRails}
	libraries = []library{openIB, ucx}
)

// guests is a shell on node0 of a booted testbed. Both nodes have railyard and exchange on their PATH.
type guests struct {
	input  io.Writer
	output *bufio.Scanner
	// share is the guests' /share.
	share string
	// bin holds the launcher of the library in use, unless that is Debian's.
	bin string
	// halt shuts the guests down, and returns what rdma.sh complained of.
	halt func() string
}

// boot takes settings of rdma.sh, such as PLANES=1. The guests end with the test.
func boot(t testing.TB, settings ...string) *guests {
	t.Helper()
	testenv.Program(t, "qemu-system-x86_64", "qemu-system-x86")
	if os.Getuid() != 0 {
		testenv.Missing(t, "the testbed needs root")
	}
	share := t.TempDir()
	compileExchange(t, testenv.Program(t, "mpicc", "libopenmpi-dev"), filepath.Join(share, "exchange"))
	railyard := launch.Quote(testenv.Railyard(t))

	var complaints bytes.Buffer
	rdma := exec.Command("bash", "rdma.sh", "exec bash")
	rdma.Env, rdma.Stderr = append(append(os.Environ(), "SHARE="+share, "TIMEOUT=0"), settings...), &complaints
	rdma.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	input, err := rdma.StdinPipe()
	testenv.Must(t, err)
	output, err := rdma.StdoutPipe()
	testenv.Must(t, err)
	testenv.Must(t, rdma.Start())
	g := &guests{input: input, output: bufio.NewScanner(output), share: share, halt: func() string {
		_ = rdma.Process.Signal(syscall.SIGTERM) // it may have ended
		_ = rdma.Wait()
		return complaints.String()
	}}
	t.Cleanup(func() { g.halt() })
	g.onBoth(t, "cp /share/exchange "+railyard+" /usr/local/bin")
	return g
}

func compileExchange(t testing.TB, mpicc, output string) {
	t.Helper()
	// MPICH's mpicc does not say where its library is.
	compile := exec.Command(mpicc, "-O2", "-Wl,-rpath,"+filepath.Join(mpicc, "../../lib"), "-o", output, "rdma/exchange.c", "rdma/yield.c")
	compile.Env = append(os.Environ(), "OMPI_CC=gcc", "MPICH_CC=gcc") // conda's mpicc would look for conda's compiler
	if messages, err := compile.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", compile, err, messages)
	}
}

// try runs a script on node0, and returns both its outputs as one, and its exit status.
func (g *guests) try(t testing.TB, script string) (string, int) {
	t.Helper()
	const end = "@@ exit status "
	// If the guests are gone, the reading says why.
	fmt.Fprintf(g.input, "timeout -k 10 300 bash -ec %s </dev/null 2>&1; echo \"%s$?\"\n", launch.Quote(g.withLauncher(script)), end)
	var output strings.Builder
	for g.output.Scan() {
		text, digits, ended := strings.Cut(g.output.Text(), end)
		output.WriteString(text)
		if ended {
			status, err := strconv.Atoi(digits)
			testenv.Must(t, err)
			return output.String(), status
		}
		output.WriteString("\n")
	}
	t.Fatalf("the testbed ended during %s\n%s%s", script, &output, g.halt())
	return "", 0
}

func (g *guests) run(t testing.TB, script string) string {
	t.Helper()
	output, status := g.try(t, script)
	if status != 0 {
		t.Fatalf("%s: exit status %d\n%s", script, status, output)
	}
	return output
}

// onBoth runs a command on node0 and then on node1.
func (g *guests) onBoth(t testing.TB, command string) string {
	t.Helper()
	return g.run(t, command+"; on node1 "+launch.Quote(command))
}
