package doctor

import (
	"testing"

	"github.com/railyard-hpc/railyard/placement/topology"
)

// onRoCE puts every port on RoCE with an address before a change.
func onRoCE(change func(*Subject)) func(*Subject) {
	return func(s *Subject) {
		s.setRoCE(0, 1, 2, 3)
		change(s)
	}
}

func (s *Subject) dropAddress(port int) {
	s.port(port).Fabric = topology.Fabric{Network: topology.RoCE}
}

func (s *Subject) setUnfit(why topology.Unfitness, ports ...int) {
	for _, i := range ports {
		s.port(i).Unfit = why
	}
}

func TestRoCEAddress(t *testing.T) {
	runScenarios(t, "roce-address", []scenario{
		{"one is missing", onRoCE(func(s *Subject) { s.dropAddress(1) }), Warn, "have one: mlx5_0:2."},
		{"none has one", onRoCE(func(s *Subject) {
			for port := range 4 {
				s.dropAddress(port)
			}
		}), OK, ""},
		{"a slow spare", onRoCE(func(s *Subject) { s.dropAddress(1); s.port(1).Rate = 10 }), OK, ""},
		{"a virtual function has it", onRoCE(func(s *Subject) { s.dropAddress(0); s.port(1).Virtual = true }), OK, ""},
		{"excluded", onRoCE(func(s *Subject) { s.dropAddress(1); s.port(1).ExcludedBy = "a rule" }), OK, ""},
		{"the host's other functions", onRoCE(func(s *Subject) { s.setUnfit(topology.NoGID, 0, 2) }), OK, "namespace: mlx5_0:1, mlx5_1:1."},
		{"a container without any", onRoCE(func(s *Subject) { s.setUnfit(topology.NoGID, 0, 1, 2, 3) }), Warn, "No port can carry a job"},
	})
}

func TestARPFlux(t *testing.T) {
	answering := func(first, second bool) func(*Subject) {
		return onRoCE(func(s *Subject) { s.System.AnswersForOthers = map[string]bool{"mlx5_0:1": first, "mlx5_1:1": second} })
	}
	runScenarios(t, "arp-flux", []scenario{
		{"the defaults", answering(true, true), Warn, "arp_ignore = 1"},
		{"mended", answering(false, false), OK, ""},
		{"an excluded port answers", func(s *Subject) { answering(false, true)(s); s.port(2).ExcludedBy = "a rule" }, Warn, "mlx5_1:1"},
		{"settings not saved", onRoCE(func(s *Subject) { s.port(0).RefusesLocal = true }), Skipped, "lacks their ARP settings"},
	})
}

func TestBondMembers(t *testing.T) {
	runScenarios(t, "bond-members", []scenario{
		{"one is down", onRoCE(func(s *Subject) {
			s.port(0).Netdev, s.System.DeadBondMembers = "bond0", map[string][]string{"mlx5_0:1": {"eth1"}}
		}), Warn, "bond0 of mlx5_0:1 runs at 56 Gb/s, with a member down: eth1."},
	})
}

func TestNoCheckWarnsOfAnUnfitPort(t *testing.T) {
	for _, why := range []topology.Unfitness{topology.ManagementOnly, topology.BoardInternal, topology.NoGID} {
		for _, state := range []topology.PortState{topology.Active, topology.Init, topology.Down} {
			s := healthy()
			s.setUnfit(why, 2, 3)
			s.setStates(state, 2, 3)
			port := s.port(2)
			port.Rate, port.Fabric.ManagerLID, port.Card.Link, port.Card.NUMA = 10, 7, 1, nil
			s.Counters.After.Ports[port.Name()][linkDowned] = 1
			if report := Examine(s); report.Count(Warn)+report.Count(Fail) > 0 {
				t.Errorf("%s and %s: %+v", why, state, report)
			}
		}
	}
}

func TestSlingshotIsNamed(t *testing.T) {
	runScenarios(t, "card-driver", []scenario{
		{"alone", func(s *Subject) { s.Hosts[0].Topology.Cards, s.Hosts[0].Topology.Slingshot = nil, true }, Skipped, "Slingshot"},
		{"beside a card", func(s *Subject) { s.Hosts[0].Topology.Slingshot = true }, OK, "Slingshot"},
	})
}
