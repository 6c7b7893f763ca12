package registry

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

func TestHostsThatAreDrainedTogetherStayAlike(t *testing.T) {
	now := time.Unix(1_800_000_000, 0)
	f := Registry{Store: &Memory{}, Now: func() time.Time { return now }}
	node := machines.New(2, 1, 2)
	machines.AddCard(node, 0, 2, machines.Gen4x16)
	var job placement.Job
	for i := range 100 {
		name := fmt.Sprint("n", i)
		job.Hosts, now = append(job.Hosts, mapping.Host{Name: name}), now.Add(time.Millisecond)
		_, err := f.Register(t.Context(), name, &topology.Machine{Node: node}, now)
		testenv.Must(t, err)
		testenv.Must(t, f.Drain(t.Context(), name, "mlx5_0:1", "leaf switch upgrade"))
	}
	plan, err := f.Draft(t.Context(), job)
	testenv.Must(t, err)
	if len(plan.Layouts) != 1 {
		t.Errorf("the plan has %d layouts; want 1", len(plan.Layouts))
	}
}

// machineWith has a device of one port for each name@bus, or name@ for one without a PCI address.
func machineWith(devices string) *topology.Machine {
	node := machines.New(2, 1, 2)
	for device := range strings.FieldsSeq(devices) {
		name, bus, _ := strings.Cut(device, "@")
		card := machines.AddCard(node, 0, 1, machines.Gen4x16)
		if card.PCI = ""; bus != "" {
			card.PCI = "0000:" + bus + ":00.0"
		}
		card.Ports[0].Device, card.Ports[0].PCI = name, card.PCI
	}
	return &topology.Machine{Node: node}
}

func TestADrainFollowsTheSlot(t *testing.T) {
	for name, steps := range map[string]string{
		"swapped names":     "boot a@01 b@02; drain a; boot b@01 a@02; want b; resume a; want b; resume b; want",
		"lists":             "boot a@01 b@02 c@03; drain 01:00.0,c:1; want a c; resume 0000:03:00 b; want a; drain all; want a b c; resume all; want",
		"a typo in a list":  "boot a@01 b@02; missing a,x; missing 09:00.0; want",
		"drained twice":     "boot a@01 b@02; drain a; boot b@01 a@02; drain b; resume b; want; boot a@01 b@02; want",
		"absent and back":   "boot a@01 b@02; drain a; boot a@02; want; resume a; boot a@01 b@02; want a",
		"resumed if absent": "boot a@01 b@02 c@03; drain a,c; boot a@02; resume 01:00.0,c; boot a@01 b@02 c@03; want",
		"drained if absent": "boot a@01 b@02; boot a@02; drain 01:00.0; want; boot a@01 b@02; want a",
		"no address":        "boot a@ b@; drain a; boot b@ a@; want a; boot b@; boot a@01 b@02; boot b@01 a@02; want b",
		"one function":      "boot a@01 s@01 b@02; drain s; want s; boot b@01 s@01 a@02; want s; drain 01:00.0; want b s; resume s; want b",
		"all renamed":       "boot a@01 s@01 b@02; drain a; boot x@01 y@01 a@02; want x y; resume x; want",
		"format 1":          "boot a@01 b@02; old a; want a; boot b@01 a@02; want b",
		"format 1, absent":  "boot a@01; old b; boot a@01 b@02; want b; boot b@01 a@02; want a",
	} {
		t.Run(name, func(t *testing.T) {
			store := &Memory{}
			reg, ctx := Registry{Store: store}, t.Context()
			for step := range strings.SplitSeq(steps, "; ") {
				switch verb, rest, _ := strings.Cut(step, " "); verb {
				case "boot":
					testenv.Must(t, reg.Report(ctx, "n1", Agent{Fingerprint: rest, Heartbeat: time.Hour}, machineWith(rest)))
				case "old":
					record := *store.Get("n1")
					record.Drains = map[topology.PortID]topology.Drain{{Device: rest, Number: 1}: {}}
					store.Set("n1", &record)
				case "drain":
					testenv.Must(t, reg.Drain(ctx, "n1", rest, ""))
				case "resume":
					testenv.Must(t, reg.Resume(ctx, "n1", rest))
				case "missing":
					if err := reg.Drain(ctx, "n1", rest, ""); !errors.Is(err, fault.NotFound) {
						t.Fatalf("%s gave %v", step, err)
					}
				default:
					host, err := reg.Node(ctx, "n1")
					testenv.Must(t, err)
					var drained []string
					for _, port := range host.Topology.Ports() {
						if port.Drain != nil {
							drained = append(drained, port.Device)
						}
					}
					if !slices.Equal(drained, strings.Fields(rest)) {
						t.Fatalf("%s, but drained are %v", step, drained)
					}
				}
			}
		})
	}
}
