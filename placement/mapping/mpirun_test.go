package mapping_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/internal/discover/hwloc"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// machine is one topology, as a file for mpirun and as a node for Map.
type machine struct {
	file string
	node *topology.Node
}

func readMachine(t *testing.T, file string) machine {
	t.Helper()
	data, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	parsed, err := hwloc.Parse(data)
	if err != nil {
		t.Fatal(err)
	}
	return machine{file: file, node: parsed.Node}
}

// synthetic has lstopo make a machine.
func synthetic(t *testing.T, description string, options ...string) machine {
	t.Helper()
	file := filepath.Join(t.TempDir(), "machine.xml")
	lstopo := exec.Command(testenv.Program(t, "lstopo-no-graphics", "hwloc-nox"), append(options, "--input", description, file)...)
	if out, err := lstopo.CombinedOutput(); err != nil {
		t.Fatalf("lstopo: %v\n%s", err, out)
	}
	return readMachine(t, file)
}

func needOpenMPI41(t *testing.T) {
	t.Helper()
	version, _ := exec.Command(testenv.Program(t, "mpirun", "openmpi-bin"), "--version").Output()
	if !strings.Contains(string(version), ") 4.1.") {
		testenv.Missing(t, "the mpirun on PATH is not Open MPI 4.1")
	}
}

// The two ways to ask mpirun for a map. The dry run takes made-up hosts, and
// binds on them only with --novm; without the MCA setting it still asks DNS for
// them. It knows neither a host's default slots nor
// rankfiles, so for those mpirun starts true on this host, without binding it.
var (
	dryRun   = []string{"--do-not-launch", "--do-not-resolve", "--mca", "if_base_do_not_resolve", "1", "--novm"}
	localRun = []string{"--mca", "rtc", "^hwloc"}
)

var mapLine = regexp.MustCompile(`Data for node: (\S+)|Data for proc: \[\[\d+,\d+\],(\d+)\]|Binding: (\S*)`)

// mpirun returns Open MPI's map in the form of describe, which is empty if it
// refuses the job, and all that it printed.
func (m machine) mpirun(t *testing.T, args []string) (ranks []string, output string) {
	t.Helper()
	output = m.runUntilMapped(t, args)
	var host string
	var rank int
	for _, match := range mapLine.FindAllStringSubmatch(output, -1) {
		switch {
		case match[1] != "":
			host = match[1]
		case match[2] != "":
			rank, _ = strconv.Atoi(match[2])
		default:
			ranks = append(ranks, make([]string, max(0, rank+1-len(ranks)))...)
			ranks[rank] = fmt.Sprintf("%s:%s", host, m.cpusOf(match[3]))
		}
	}
	return ranks, output
}

// runUntilMapped returns what mpirun prints. A dry run, once it has printed the
// map, crashes or lingers, so it is ended at the first line that says it is past mapping.
func (m machine) runUntilMapped(t *testing.T, args []string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "mpirun", append(args, "--mca", "odls_base_sigkill_timeout", "0", "--allow-run-as-root", "--display-devel-map", "true")...)
	cmd.Dir = t.TempDir()
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + cmd.Dir, "TMPDIR=" + cmd.Dir, "HWLOC_THISSYSTEM=1", "HWLOC_XMLFILE=" + m.file}
	pipe := must(cmd.StdoutPipe())
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	var output strings.Builder
	rulers := 0
	for lines := bufio.NewScanner(pipe); lines.Scan(); {
		line := lines.Text()
		output.WriteString(line + "\n")
		if strings.HasPrefix(line, "------") {
			rulers++
		}
		if slices.Contains(args, dryRun[0]) && (rulers == 2 || strings.Contains(line, "ORTE_ERROR_LOG") || strings.Contains(line, "LAUNCH MSG")) {
			cancel()
		}
	}
	_ = cmd.Wait() // A refusal shows as a missing map.
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		t.Fatalf("mpirun %v did not end:\n%s", args, &output)
	}
	return output.String()
}

// cpusOf reads a picture such as [BB/..][../..], which has a mark for each thread in logical order.
func (m machine) cpusOf(picture string) cpuset.Set {
	visible := mapping.Visible(m.node, cpuset.Set{})
	if picture == "UNBOUND" || picture == "" {
		return visible
	}
	marks := strings.NewReplacer("[", "", "]", "", "/", "").Replace(picture)
	var cpus []int
	for _, core := range m.node.Cores {
		for cpu := range core.Intersect(visible).All() {
			if strings.HasPrefix(marks, "B") {
				cpus = append(cpus, cpu)
			}
			marks = marks[min(1, len(marks)):]
		}
	}
	return cpuset.Of(cpus...)
}
