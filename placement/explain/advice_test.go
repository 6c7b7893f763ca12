package explain_test

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/explain"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// follow changes the options as the advice on a port says.
func follow(t *testing.T, options placement.Options, node *topology.Node, port explain.Port) placement.Options {
	t.Helper()
	switch count := regexp.MustCompile(`with (--policy auto )?--ports-per-rank (\d+)\.$`).FindStringSubmatch(port.Fix); {
	case count != nil:
		if options.PortsPerRank, _ = strconv.Atoi(count[2]); count[1] != "" {
			options.Policy = placement.Auto
		}
	case strings.Contains(port.Fix, "name it alone in --include"), strings.Contains(port.Fix, "name only its devices in --include"):
		options.Include = []string{port.Name}
	case strings.Contains(port.Fix, "name the ports of both fabrics in --include"):
		options.Include = topology.PortNames(node.Ports())
	default:
		t.Errorf("%s has no advice to follow: %s", port.Name, port.Fix)
	}
	return options
}

func TestFollowingTheAdviceGivesTheRankThePort(t *testing.T) {
	otherPrefix := func(p *topology.Port) { p.Fabric.SubnetPrefix = "fec0:0000:0000:0001" }
	for name, change := range map[string]func(*topology.Node){
		"two cards":          func(*topology.Node) {},
		"three cards":        func(n *topology.Node) { machines.AddCard(n, 0, 2, machines.Gen3x8) },
		"two planes":         second(otherPrefix),
		"a storage fabric":   func(n *topology.Node) { otherPrefix(&machines.AddCard(n, 0, 1, machines.Gen3x8).Ports[0]) },
		"a virtual function": func(n *topology.Node) { n.Cards[1].Ports[1].Virtual = true },
		"another network":    second(func(p *topology.Port) { p.Fabric = topology.Fabric{Network: topology.RoCE} }),
		"GPUs": func(n *topology.Node) {
			for i := range 4 {
				n.GPUs = append(n.GPUs, topology.GPU{Index: i, Attachment: n.Cards[i%2].Attachment})
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			node := machines.New(4, 1, 12)
			machines.AddCard(node, 0, 2, machines.Gen3x8)
			machines.AddCard(node, 1, 2, machines.Gen3x8)
			change(node)
			solve := func(by mapping.Object, options placement.Options) *placement.Plan {
				options.GPUsPerRank = min(len(node.GPUs), 1)
				job := placement.Job{Hosts: []mapping.Host{{Name: "n1"}}, Mapping: mapping.Spec{Ranks: 4, MapBy: mapping.MapBy{Object: by}}, Options: options}
				plan, err := placement.Solve(t.Context(), job, []*topology.Node{node})
				testenv.Must(t, err)
				return plan
			}
			for _, by := range []mapping.Object{mapping.Socket, mapping.Core} {
				for _, options := range []placement.Options{{}, {Policy: placement.Local}, {Policy: placement.Nearest}, {PortsPerRank: 1}} {
					plan := solve(by, options)
					for rank := range plan.Ranks() {
						e, err := explain.Seat(plan, rank, "")
						testenv.Must(t, err)
						for _, port := range slices.DeleteFunc(e.Ports, func(p explain.Port) bool { return p.Reason == placement.Chosen }) {
							after, err := explain.Rank(solve(by, follow(t, options, node, port)), rank.Number, port.Name)
							testenv.Must(t, err)
							if got := after.Ports[0].Reason; got != placement.Chosen {
								t.Errorf("by %s with %+v, %s is still %s for rank %d after: %s", by, options, port.Name, got, rank.Number, port.Fix)
							}
						}
					}
				}
			}
		})
	}
}
