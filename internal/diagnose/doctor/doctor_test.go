package doctor

import (
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/client/launch"
	"github.com/railyard-hpc/railyard/internal/discover/sysfs"
	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement/site"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// healthyNode has two sockets of 8 cores, each with a dual-port FDR card.
func healthyNode() *topology.Node {
	node := machines.New(2, 1, 8)
	for numa := range 2 {
		machines.AddCard(node, numa, 2, machines.Gen3x8).CapableLink = machines.Gen3x8
	}
	for _, port := range node.Ports() {
		port.Rate, port.Fabric.ManagerLID = 56, 1
	}
	return node
}

// healthy is a live node on which every check has its facts and nothing is wrong.
func healthy() *Subject {
	reading := func(at time.Time) Reading {
		r := Reading{At: at, Ports: map[string]sysfs.Counters{}}
		for _, port := range healthyNode().Ports() {
			r.Ports[port.Name()] = sysfs.Counters{"counters/symbol_error": 7, linkDowned: 0}
		}
		return r
	}
	return &Subject{
		Hosts: []topology.Host{{Name: "n1", Topology: healthyNode(), Heartbeat: time.Second}},
		System: &System{
			Settings: sysfs.Settings{
				RAM: 32 << 30, PageSize: 4096, PtraceScope: new(1),
				MLX4:    map[string]string{"log_num_mtt": "23", "log_mtts_per_seg": "1"},
				Devices: map[string]sysfs.DeviceFile{}, SingleLane: map[string]bool{},
			},
			Lockable: new(report.Bytes(math.Inf(1))),
		},
		Counters: &Counters{Before: reading(time.Unix(0, 0)), After: reading(time.Unix(60, 0))},
		MPI:      openMPI("4.1.4", "pml/ucx btl/openib vader=cma"),
		Ranks:    256,
		Site:     &site.Site{},
	}
}

// openMPI has the components (pml/ucx), parameters (pml=^ucx) and single-copy
// mechanisms (vader=cma,knem) that are listed. With none, its build is unknown.
func openMPI(version, build string) MPI {
	library, err := launch.ParseLibrary("openmpi-" + version)
	if err != nil {
		panic(err)
	}
	var info strings.Builder
	for word := range strings.FieldsSeq(build) {
		switch name, value, isParameter := strings.Cut(word, "="); {
		case name == "vader":
			const parameter = "mca:btl:vader:param:btl_vader_single_copy_mechanism:"
			info.WriteString("mca:btl:vader:version:mca:2.1.0\n")
			for i, choice := range strings.Split(value+",none", ",") {
				fmt.Fprintf(&info, "%senumerator:value:%d:%s\n", parameter, i, choice)
			}
		case isParameter:
			fmt.Fprintf(&info, "mca:any:base:param:%s:value:%s\n", name, value)
		default:
			fmt.Fprintf(&info, "mca:%s:version:mca:2.1.0\n", strings.Replace(word, "/", ":", 1))
		}
	}
	return MPI{Library: library, Build: parseBuild(info.String())}
}

// port returns a port of the last host, so that a test of several changes just one.
func (s *Subject) port(i int) topology.PortRef { return s.Hosts[len(s.Hosts)-1].Topology.Ports()[i] }

// cluster turns the subject into the topologies of several hosts.
func (s *Subject) cluster(hosts int) {
	*s = Subject{}
	for i := range hosts {
		s.Hosts = append(s.Hosts, topology.Host{Name: fmt.Sprint("n", i+1), Topology: healthyNode()})
	}
}

func (s *Subject) setStates(state topology.PortState, ports ...int) {
	for _, i := range ports {
		s.port(i).State = state
	}
}

func (s *Subject) setRoCE(ports ...int) {
	for _, i := range ports {
		s.port(i).Fabric = topology.Fabric{Network: topology.RoCE, IPSubnet: netip.MustParsePrefix("10.0.0.0/16")}
	}
}

func (s *Subject) setTable(segments, perSegment string) {
	s.System.MLX4 = map[string]string{"log_num_mtt": segments, "log_mtts_per_seg": perSegment}
}

func finding(t *testing.T, s *Subject, id string) Finding {
	t.Helper()
	for _, result := range Examine(s).Checks {
		if result.ID == id {
			return result.Finding
		}
	}
	t.Fatalf("there is no check %s", id)
	return Finding{}
}

// scenario is one change to a healthy node, and what a check then says in its detail or fix.
type scenario struct {
	name   string
	change func(*Subject)
	want   Status
	says   string
}

func runScenarios(t *testing.T, id string, scenarios []scenario) {
	t.Helper()
	for _, sc := range scenarios {
		t.Run(sc.name, func(t *testing.T) {
			s := healthy()
			sc.change(s)
			got := finding(t, s, id)
			if got.Status != sc.want || !strings.Contains(got.Detail+"\n"+got.Fix, sc.says) {
				t.Errorf("got %s: %s\n%s\nwant %s, saying %q", got.Status, got.Detail, got.Fix, sc.want, sc.says)
			}
			if (got.Status == Warn || got.Status == Fail) && got.Fix == "" {
				t.Error("the fault has no fix")
			}
			if strings.Contains(got.Detail+got.Fix, "%!") {
				t.Errorf("the text is garbled: %+v", got)
			}
		})
	}
}

func TestHealthyNodePassesEveryCheck(t *testing.T) {
	for _, result := range Examine(healthy()).Checks {
		// One host's cables can be compared with no other's, and this one has no Ethernet.
		want := OK
		if slices.Contains([]string{"rail-cabling", "roce-neighbours", "roce-address", "arp-flux", "bond-members"}, result.ID) {
			want = Skipped
		}
		if result.Status != want || result.Detail == "" {
			t.Errorf("%+v", result)
		}
	}
}

func TestAHealthyExportHasItsSkippedChecksInOnePlace(t *testing.T) {
	s := healthy()
	s.cluster(1)
	var out strings.Builder
	if err := Examine(s).Print(report.NewPage(&out)); err != nil {
		t.Fatal(err)
	}
	if got := out.String(); !strings.HasPrefix(got, "ok ") || strings.Count(got, "\nskipped ") != 1 {
		t.Error(got)
	}
}

func TestMachineWithoutRDMAGetsNoWarning(t *testing.T) {
	s := healthy()
	s.Hosts[0].Topology = machines.New(2, 1, 8)
	s.Hosts[0].Topology.Latency = nil
	s.System.Lockable, s.System.PtraceScope, s.MPI = new(64*report.KiB), new(3), openMPI("2.0.0", "btl/openib vader=cma")
	s.setTable("10", "0")
	for _, result := range Examine(s).Checks {
		if result.Status != Skipped {
			t.Errorf("%+v", result)
		}
	}
}

func TestWhatATopologyCannotShowIsSkipped(t *testing.T) {
	s := healthy()
	s.cluster(1)
	s.Ranks = 256
	for _, id := range []string{"error-counters", "registered-memory", "locked-memory", "receive-queues", "single-copy", "mpi-version"} {
		if got := finding(t, s, id); got.Status != Skipped {
			t.Errorf("%s: %+v", id, got)
		}
	}
}

func TestALargeClusterGetsAShortFinding(t *testing.T) {
	s := healthy()
	s.cluster(500)
	for i := range 100 {
		s.Hosts[i].Topology.Cards[0].Link = topology.Speed(1 + float64(i)/4)
	}
	if got := finding(t, s, "link-speed"); !strings.HasPrefix(got.Detail, "n1: ") || !strings.Contains(got.Detail, "And 80 more") {
		t.Error(got.Detail)
	}
}
