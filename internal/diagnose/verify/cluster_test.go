package verify

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/internal/diagnose/hostscript"
	"github.com/railyard-hpc/railyard/internal/discover/sysfs"
	"github.com/railyard-hpc/railyard/internal/discover/sysfs/sysfstest"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

const (
	mebi = 1 << 20
	// The plan gives near and far to a rank each, and spare to none.
	near, far, spare = "mlx4_0:1", "mlx4_1:1", "mlx4_0:2"
)

// fakeHost is the example machine, with eth0 and an IPoIB interface on near.
type fakeHost struct {
	*sysfstest.Tree
	t *testing.T
}

func newFakeHost(t *testing.T) fakeHost {
	h := fakeHost{sysfstest.Example(t, "four-socket-dual-rail.xml"), t}
	for _, port := range []string{near, far, spare, "mlx4_1:2"} {
		h.WritePort(port, "counters/port_xmit_data", "1000")
		h.WritePort(port, "counters/port_rcv_data", "1000")
		h.WritePort(port, "counters/symbol_error", "7")
	}
	for name, kind := range map[string]string{"lo": "772", "eth0": "1", "ibx": "32"} {
		h.addInterface(name, kind)
	}
	h.Write("sys/class/infiniband/mlx4_0/device/net/ibx/type", "32")
	h.Write("sys/class/infiniband/mlx4_0/device/net/ibx/dev_port", "0")
	return h
}

func (h fakeHost) addInterface(name, kind string) {
	h.Remove("sys/class/net/" + name)
	h.Write("sys/class/net/"+name+"/type", kind)
	h.Write("sys/class/net/"+name+"/statistics/tx_bytes", "0")
	h.Write("sys/class/net/"+name+"/statistics/rx_bytes", "0")
}

func portFile(port, name string) string {
	return "sys/class/infiniband/" + strings.Replace(port, ":", "/ports/", 1) + "/" + name
}

func (h fakeHost) raise(file string, by int) {
	text, _ := os.ReadFile(filepath.Join(h.Root, file))
	value, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	h.Write(file, strconv.Itoa(value+by))
}

func (h fakeHost) rdma(port string, sent, received int) {
	h.raise(portFile(port, "counters/port_xmit_data"), sent/4)
	h.raise(portFile(port, "counters/port_rcv_data"), received/4)
}

func (h fakeHost) ip(name string, sent, received int) {
	h.raise("sys/class/net/"+name+"/statistics/tx_bytes", sent)
	h.raise("sys/class/net/"+name+"/statistics/rx_bytes", received)
}

func (h fakeHost) tcpSegments(count int) {
	h.Write("proc/net/snmp", "Tcp: RtoAlgorithm RtoMin RtoMax MaxConn ActiveOpens PassiveOpens AttemptFails EstabResets CurrEstab InSegs OutSegs RetransSegs\n"+
		fmt.Sprintf("Tcp: 1 200 120000 -1 0 0 0 0 0 %d %[1]d 0", count))
}

// makeSoft turns a port into soft-RoCE's, whose bytes only its interface counts.
func (h fakeHost) makeSoft(port, name string) {
	h.Remove(portFile(port, "counters"))
	h.Remove(portFile(strings.Replace(port, ":1", ":2", 1), ""))
	h.Write("sys/class/infiniband/"+strings.TrimSuffix(port, ":1")+"/parent", name)
	h.Write(portFile(port, softPacketsSent), "0")
	h.Write(portFile(port, softPacketsReceived), "0")
	h.addInterface(name, "1")
}

// reader runs the real script as that rank. Its pause is the shell commands inPause.
func (h fakeHost) reader(rank int, inPause string) string {
	testenv.Program(h.t, "sh", "a POSIX shell")
	words := Reader(h.Root)
	words[2] = "sleep() { " + inPause + "\ntrue; }; " + words[2]
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Dir, cmd.Env = h.Root, []string{"OMPI_COMM_WORLD_RANK=" + strconv.Itoa(rank)}
	output, err := cmd.CombinedOutput()
	if err != nil {
		h.t.Fatalf("%v\n%s", err, output)
	}
	return string(output)
}

// cluster is some like hosts and a job on them.
type cluster struct {
	Run
	hosts []fakeHost
	node  *topology.Node
}

func newCluster(t *testing.T, hosts int) *cluster {
	c := &cluster{Run: Run{Took: 2 * time.Second}}
	job := placement.Job{
		Mapping: mapping.Spec{MapBy: mapping.MapBy{Object: mapping.Socket}, BindTo: mapping.BindTo{Object: mapping.Core}},
		Options: placement.Options{Include: []string{near, far}},
	}
	for i := range hosts {
		c.hosts = append(c.hosts, newFakeHost(t))
		job.Hosts = append(job.Hosts, mapping.Host{Name: fmt.Sprint("n", i+1), Slots: 2})
	}
	machine, err := sysfs.Read(c.hosts[0].Root)
	testenv.Must(t, err)
	c.node = machine.Node
	c.Plan, err = placement.Solve(t.Context(), job, slices.Repeat([]*topology.Node{c.node}, hosts))
	testenv.Must(t, err)
	return c
}

func (c *cluster) read(t *testing.T, inPause string) Reading {
	var output strings.Builder
	for rank, host := range c.hosts {
		output.WriteString(host.reader(rank, inPause))
	}
	reading, err := parseReading(strings.NewReader(output.String()))
	testenv.Must(t, err)
	for rank, answer := range reading {
		answer.Host = fmt.Sprint("n", rank+1)
	}
	return reading
}

func parseReading(output io.Reader) (Reading, error) {
	records, err := hostscript.Parse(output)
	return readingOf(records), err
}
