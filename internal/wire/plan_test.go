package wire

import (
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/explain"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/mapping"
	pb "github.com/railyard-hpc/railyard/proto/railyard/v1"
)

func TestLikeSeatsStillShareTheirVerdicts(t *testing.T) {
	sent := registrytest.Plan(t, registrytest.DualRail, placement.Job{Hosts: []mapping.Host{{Name: "n1"}, {Name: "n2"}}})
	got, err := DecodePlan(EncodePlan(sent))
	testenv.Must(t, err)
	rows := func(plan *placement.Plan) int {
		distinct := map[*placement.Verdict]bool{}
		for rank := range plan.Ranks() {
			distinct[&rank.Verdicts[0]] = true
		}
		return len(distinct)
	}
	if rows(got) != rows(sent) || rows(got) >= 48 {
		t.Errorf("48 seats have %d slices of verdicts, and had %d", rows(got), rows(sent))
	}
}

// The notes ask for the map for every layout, so a survey each time would cost the square of the unlike hosts.
func TestADecodedPlanSurveysItsHostsOnce(t *testing.T) {
	sent := EncodePlan(registrytest.Plan(t, registrytest.DualRail, placement.Job{Hosts: []mapping.Host{{Name: "n1"}, {Name: "n2"}}}))
	for name, decode := range map[string]func(*pb.Plan) (*placement.Plan, error){"sent": DecodePlan, "stored": DecodeKeptPlan} {
		plan, err := decode(sent)
		testenv.Must(t, err)
		if first := plan.FabricMap(); plan.FabricMap() != first {
			t.Errorf("a %s plan surveyed its hosts again", name)
		}
	}
}

func TestDamagedPlansAreRefused(t *testing.T) {
	whole := EncodePlan(registrytest.Plan(t, registrytest.DualRail, registrytest.Job(t, "n1,n2")))
	for name, damage := range map[string]func(*pb.Plan){
		"empty":                 func(m *pb.Plan) { m.Reset() },
		"vast":                  func(m *pb.Plan) { m.Mapping.Ranks = new(int64(1) << 40) },
		"a rank without a host": func(m *pb.Plan) { m.Hosts = m.Hosts[:1] },
		"a rank on two hosts":   func(m *pb.Plan) { m.Hosts[1].Ranks = m.Hosts[0].Ranks },
		"an endless run":        func(m *pb.Plan) { m.Hosts[0].Ranks[0] = &pb.RankRun{Count: math.MaxInt32} },
		"an unsafe host name":   func(m *pb.Plan) { m.Hosts[0].Host = "n1 n2" },
		"no such layout":        func(m *pb.Plan) { m.Hosts[0].Layout = 9 },
		"no such topology":      func(m *pb.Plan) { m.Layouts[0].Topology = -1 },
		"no such port":          func(m *pb.Plan) { m.Layouts[0].Seats[0].Ports[0] = 4 },
		"no such GPU":           func(m *pb.Plan) { m.Layouts[0].Seats[0].Gpus = []int32{0} },
		"no such CPU":           func(m *pb.Plan) { m.Layouts[0].Seats[0].Cpus = "999" },
		"no such verdict row":   func(m *pb.Plan) { m.Layouts[0].Seats[0].VerdictRow = 99 },
		"no such bottleneck":    func(m *pb.Plan) { m.Layouts[0].Prediction.Bottleneck = 4 },
		"no such cause":         func(m *pb.Plan) { m.Layouts[0].Unusable[0] = 99 },
		"too few seats":         func(m *pb.Plan) { m.Layouts[0].Seats = m.Layouts[0].Seats[1:] },
		"too few verdicts":      func(m *pb.Plan) { m.Layouts[0].VerdictRows[0].Verdicts = nil },
		"a seat without a port": func(m *pb.Plan) { m.Layouts[0].Seats[0].Ports = nil },
		"a distance of NaN":     func(m *pb.Plan) { m.Layouts[0].VerdictRows[0].Verdicts[0].Distance = new(math.NaN()) },
		"a ragged matrix":       func(m *pb.Plan) { m.Topologies[0].Latency[1].Distances = nil },
	} {
		m := proto.CloneOf(whole)
		damage(m)
		if _, err := DecodePlan(m); !errors.Is(err, fault.BadInput) && !errors.Is(err, fault.Invalid) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func marshal(t testing.TB, m proto.Message) []byte {
	data, err := proto.Marshal(m)
	testenv.Must(t, err)
	return data
}

// usePlan does with a plan what a client might.
func usePlan(t *testing.T, plan *placement.Plan) {
	_ = SendRanks(plan, EncodeNotes(explain.Notes(plan, time.Now())), func(*pb.ListRanksResponse) error { return errors.New("enough") })
	for rank := range min(plan.Size(), 8) {
		if _, err := explain.Rank(plan, rank, ""); err != nil {
			t.Fatal(err)
		}
	}
}

func FuzzDecodePlan(f *testing.F) {
	job := registrytest.Job(f, "n1,n2")
	f.Add(marshal(f, EncodePlan(registrytest.Plan(f, registrytest.UnknownLocality, job))))
	job.GPUsPerRank = 1
	f.Add(marshal(f, EncodePlan(registrytest.Plan(f, registrytest.EightRail, job))))
	f.Fuzz(func(t *testing.T, data []byte) {
		var m pb.Plan
		if proto.Unmarshal(data, &m) != nil {
			return
		}
		if plan, err := DecodePlan(&m); err == nil {
			usePlan(t, plan)
		}
	})
}

// Whatever a server accepts and plans on must give a plan that a client accepts.
func FuzzRegisterAndPlan(f *testing.F) {
	for _, example := range []string{registrytest.UnknownLocality, registrytest.EightRail} {
		f.Add(marshal(f, EncodeMachine(registrytest.Machine(f, example))), marshal(f, EncodeJob(registrytest.Job(f, "n1"))))
	}
	f.Fuzz(func(t *testing.T, machineData, jobData []byte) {
		var machineMessage pb.Machine
		var jobMessage pb.Job
		if proto.Unmarshal(machineData, &machineMessage) != nil || proto.Unmarshal(jobData, &jobMessage) != nil {
			return
		}
		machine, machineErr := DecodeMachine(&machineMessage)
		job, jobErr := DecodeJob(&jobMessage)
		if machineErr != nil || jobErr != nil {
			return
		}
		hosts := registry.Registry{Store: &registry.Memory{}}
		if _, err := hosts.Register(t.Context(), "n1", machine, time.Time{}); err != nil {
			return
		}
		if plan, err := hosts.Plan(t.Context(), job); err == nil {
			plan, err = DecodePlan(EncodePlan(plan))
			testenv.Must(t, err)
			usePlan(t, plan)
		}
	})
}

// The checks on a plan must never refuse one that the planner makes.
func TestWhatThePlannerMakesIsAccepted(t *testing.T) {
	hosts := registry.Registry{Store: &registry.Memory{}}
	for name, example := range map[string]string{"a": registrytest.DualRail, "b": registrytest.UnknownLocality, "g": registrytest.EightRail} {
		_, err := hosts.RegisterXML(t.Context(), name, registrytest.XML(t, example), time.Now())
		testenv.Must(t, err)
	}
	testenv.Must(t, hosts.Drain(t.Context(), "b", "mlx4_1:2", ""))
	rapid.Check(t, func(t *rapid.T) {
		oneOf := func(values ...string) string { return rapid.SampledFrom(values).Draw(t, "text") }
		job, err := DecodeJob(&pb.Job{
			Hosts: oneOf("a", "g", "a,b", "b:3,g:5,a"),
			Mapping: &pb.Mapping{
				Ranks:  unlessZero(rapid.SampledFrom([]int64{0, 1, 2, 7, 60}).Draw(t, "ranks")),
				MapBy:  oneOf("", "node", "socket:span", "ppr:2:numa:PE=2", ":oversubscribe", ":PE=2", "hwthread", "rail", "gpu"),
				BindTo: oneOf("", "", "none", "socket", ":overload-allowed"),
			},
			Options: &pb.Options{
				Policy:       pb.Policy(rapid.Int32Range(0, 3).Draw(t, "policy")),
				PortsPerRank: unlessZero(rapid.Int32Range(0, 2).Draw(t, "ports")),
				GpusPerRank:  rapid.SampledFrom([]int32{0, 0, 1}).Draw(t, "GPUs"),
				Exclude:      strings.Fields(oneOf("", "", "mlx4_0", "mlx4_0 mlx4_1")),
			},
		})
		if err != nil {
			t.Fatal(err)
		}
		if rapid.IntRange(0, 9).Draw(t, "pinned") == 5 {
			job.Mapping = mapping.Spec{Rankfile: []mapping.Pin{{Host: job.Hosts[0].Name, Slots: "1:0-2"}}}
		}
		want, err := hosts.Plan(t.Context(), job)
		if err != nil {
			t.Skip(err)
		}
		got, err := DecodePlan(EncodePlan(want))
		if diff := registrytest.Diff(want, got); err != nil || diff != "" {
			t.Fatal(err, diff)
		}
	})
}
