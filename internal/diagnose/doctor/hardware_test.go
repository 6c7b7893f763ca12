package doctor

import (
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement/site"
	"github.com/railyard-hpc/railyard/placement/topology"
)

func TestPortState(t *testing.T) {
	const down = topology.Down
	namedRoCE := func(s *Subject) {
		s.setRoCE(0, 1, 2, 3)
		s.port(0).Fabric.Name, s.port(1).Fabric.Name = "compute", "compute"
	}
	runScenarios(t, "port-state", []scenario{
		{"second ports without cables", func(s *Subject) { s.setStates(down, 1, 3) }, OK, "no cable: mlx5_0:2, mlx5_1:2."},
		{"no subnet manager", func(s *Subject) { s.setStates(topology.Init, 0) }, Fail, "subnet manager: mlx5_0:1"},
		{"armed", func(s *Subject) { s.setStates(topology.Armed, 3) }, Fail, "mlx5_1:2"},
		{"excluded port waits", func(s *Subject) { s.setStates(topology.Init, 0); s.port(0).ExcludedBy = "site.toml:1" }, OK, ""},
		{"drained port waits", func(s *Subject) { s.setStates(topology.Init, 0); s.port(0).Drain = &topology.Drain{} }, OK, ""},
		{"the last port is drained", func(s *Subject) { s.setStates(down, 0, 1, 2); s.port(3).Drain = &topology.Drain{} }, Fail, "beside the drained mlx5_1:2"},
		{"drains leave only the management network", func(s *Subject) {
			s.port(0).Drain, s.port(1).Drain = &topology.Drain{}, &topology.Drain{}
			s.setRoCE(2, 3)
			s.port(2).Rate, s.port(3).Rate = 10, 10
		}, Fail, "No usable port is left"},
		{"all down", func(s *Subject) { s.setStates(down, 0, 1, 2, 3) }, Fail, "Every InfiniBand port is down"},
		{"only the management network is left", func(s *Subject) {
			s.setStates(down, 0, 1)
			s.setRoCE(2, 3)
			s.port(2).Card.Link = machines.Gen3x4
		}, Fail, "Every InfiniBand port is down"},
		{"an idle card beside a RoCE card as fast", func(s *Subject) { s.setStates(down, 0, 1); s.setRoCE(2, 3) }, Warn, "no active port"},
		{"only Ethernet ports, all down", func(s *Subject) { s.setRoCE(0, 1, 2, 3); s.setStates(down, 0, 1, 2, 3) }, Warn, "may be spare"},
		{"only Ethernet ports, which have lost their link", func(s *Subject) {
			s.setRoCE(0, 1, 2, 3)
			s.setStates(down, 0, 1, 2, 3)
			s.Counters.After.Ports["mlx5_0:1"][softLinkDowned] = 1
		}, Warn, "name its fabric in the site file"},
		{"named Ethernet ports, all down", func(s *Subject) { namedRoCE(s); s.setStates(down, 0, 1, 2, 3) }, Fail, "is down: mlx5_0:1, mlx5_0:2."},
		{"named Ethernet ports down beside the management network", func(s *Subject) {
			namedRoCE(s)
			s.setStates(down, 0, 1)
			s.port(2).Card.Link = machines.Gen3x4
		}, Fail, "is down: mlx5_0:1, mlx5_0:2."},
		{"a named Ethernet card down beside InfiniBand", func(s *Subject) {
			s.setRoCE(0, 1)
			s.port(0).Fabric.Name = "storage"
			s.setStates(down, 0, 1)
		}, Warn, "no active port: mlx5_0:1."},
		{"InfiniBand down beside a slower named Ethernet card", func(s *Subject) {
			s.setRoCE(2, 3)
			s.port(2).Fabric.Name, s.port(2).Card.Link = "storage", machines.Gen3x4
			s.setStates(down, 0, 1)
		}, Fail, "Every InfiniBand port is down"},
		{"a named Ethernet port without a cable", func(s *Subject) { namedRoCE(s); s.setStates(down, 1) }, OK, "no cable"},
		{"a spare Ethernet card", func(s *Subject) { s.setRoCE(2, 3); s.setStates(down, 2, 3) }, OK, "no cable"},
		{"one of two like RoCE cards down", func(s *Subject) { s.setRoCE(0, 1, 2, 3); s.setStates(down, 2, 3) }, Warn, "mlx5_1:1, mlx5_1:2."},
		{"a RoCE link that was lost", func(s *Subject) {
			s.setRoCE(0, 1, 2, 3)
			s.setStates(down, 1)
			s.Counters.After.Ports["mlx5_0:2"][softLinkDowned] = 1
		}, Warn, "has lost it"},
		{"a whole card down", func(s *Subject) { s.setStates(down, 2, 3) }, Warn, "mlx5_1:1, mlx5_1:2."},
		{"a link that was lost", func(s *Subject) { s.setStates(down, 1); s.Counters.After.Ports["mlx5_0:2"][linkDowned] = 1 }, Fail, "has lost it"},
		{"down with a LID", func(s *Subject) {
			s.setStates(down, 1)
			s.Hosts[0].Addresses = []topology.Address{{Port: "mlx5_0:2", LID: 9}}
		}, Warn, "with a LID"},
		{"down on one host of three", func(s *Subject) { s.cluster(3); s.setStates(down, 1) }, Warn, "n3: Down, although active"},
		{"cabled on one host of three", func(s *Subject) {
			s.cluster(3)
			s.Hosts[0].Topology.Ports()[1].State = down
			s.setStates(down, 1)
		}, OK, "n[1,3]: "},
		{"no stated state", func(s *Subject) { s.setStates(topology.StateUnknown, 0) }, Skipped, "no state: mlx5_0:1"},
		{"a silent agent", func(s *Subject) { s.Hosts[0].Stale = true }, Skipped, "out of date"},
	})
}

func TestCardDriver(t *testing.T) {
	runScenarios(t, "card-driver", []scenario{
		{"the only card has none", func(s *Subject) {
			s.Hosts[0].Topology.Cards, s.System.Driverless = nil, []string{"0000:01:00.0"}
		}, Warn, "no RDMA device: 0000:01:00.0"},
		{"an export", func(s *Subject) { s.cluster(1) }, Skipped, ""},
	})
}

func TestSiteRules(t *testing.T) {
	with := func(keys string, whole bool) func(*Subject) {
		return func(s *Subject) {
			s.cluster(2)
			s.port(3).Device, s.WholeCluster = "odd", whole
			var err error
			if s.Site, err = site.Parse("site.toml", []byte("[[rule]]\nexclude = true\n"+keys)); err != nil {
				t.Error(err)
			}
		}
	}
	runScenarios(t, "site-rules", []scenario{
		{"misspelt", with(`ports = ["mlx5_0", "mlx5_0:3", "99:00"]`, true), Warn, "has: mlx5_0:3 at site.toml:1, 0000:99:00 at site.toml:1."},
		{"on one host", with(`ports = "odd"`, true), OK, ""},
		{"not on the rule's host", with("ports = 'odd'\nhosts = 'n1'", true), Warn, "odd at"},
		{"for other hosts", with("ports = 'mlx5_9'\nhosts = 'gpu*'", true), OK, ""},
		{"part of a cluster", with(`ports = "mlx5_9"`, false), Skipped, "mlx5_9 at"},
	})
}

func TestLinkSpeed(t *testing.T) {
	runScenarios(t, "link-speed", []scenario{
		{"half the lanes", func(s *Subject) { s.port(2).Card.Link = machines.Gen3x4 }, Warn, "31.51 Gb/s, but the card is capable of 63.02 Gb/s: mlx5_1"},
		{"half the lanes on an idle card", func(s *Subject) { s.port(2).Card.Link = machines.Gen3x4; s.setStates(topology.Down, 2, 3) }, OK, ""},
		{"only virtual functions", func(s *Subject) {
			for i := range 4 {
				s.port(i).Virtual = true
			}
		}, Skipped, "No physical port is in use."},
		{"one slow port", func(s *Subject) { s.port(1).Rate = 40 }, Warn, "mlx5_0:2 runs at 40 Gb/s"},
		{"a rate that the site set", func(s *Subject) { s.port(1).Rate, s.port(1).RateSetBy = 40, "site.toml:1" }, OK, ""},
		{"a slower second fabric", func(s *Subject) { s.port(1).Rate, s.port(1).Fabric.ManagerLID = 40, 2 }, OK, ""},
		{"a lone port at SDR", func(s *Subject) { s.port(0).Rate = 10; s.setStates(topology.Down, 1, 2, 3) }, Warn, "falls back"},
		{"a lone port at QDR", func(s *Subject) { s.port(0).Rate = 40; s.setStates(topology.Down, 1, 2, 3) }, OK, ""},
		{"10 Gb/s Ethernet", func(s *Subject) { s.port(0).Rate = 10; s.setRoCE(0) }, OK, ""},
		{"one lane", func(s *Subject) { s.System.SingleLane["mlx5_0:1"] = true }, Warn, "1X"},
		{"one lane of Ethernet", func(s *Subject) { s.System.SingleLane["mlx5_0:1"] = true; s.setRoCE(0) }, OK, ""},
		{"capability unknown", func(s *Subject) { s.port(0).Card.CapableLink = 0 }, Skipped, "mlx5_0"},
		{"slower link than other hosts", func(s *Subject) {
			s.cluster(3)
			s.port(0).Card.Link, s.port(0).Card.CapableLink = machines.Gen3x4, 0
		}, Warn, "n3: The PCIe link runs at 31.51 Gb/s, where other hosts have 63.02"},
		{"slower ports than other hosts", func(s *Subject) {
			s.cluster(3)
			for i := range 4 {
				s.port(i).Rate = 40
			}
		}, Warn, "other hosts have 56"},
	})
}

func TestPCIeSlot(t *testing.T) {
	runScenarios(t, "pcie-slot", []scenario{
		{"EDR on eight lanes", func(s *Subject) { s.port(0).Rate = 100 }, Warn, "100 Gb/s is behind a PCIe link of only 63.02 Gb/s: mlx5_0:1"},
		{"EDR on both halves of a socket-direct card", func(s *Subject) {
			s.port(0).Rate, s.port(2).Rate, s.port(0).Cable, s.port(2).Cable = 100, 100, 1, 1
		}, OK, "126.03 Gb/s in all"},
		{"EDR on two cards", func(s *Subject) {
			s.port(0).Rate, s.port(2).Rate = 100, 100
		}, Warn, "mlx5_0:1, mlx5_1:1"},
		{"two FDR ports on eight lanes", func(*Subject) {}, OK, "not all at once (112 Gb/s)"},
		{"QDR counts its coding bits", func(s *Subject) { s.port(0).Rate, s.port(0).Card.Link = 40, 32; s.setStates(topology.Down, 1) }, OK, "the ports' data rate of 32 Gb/s"},
		{"a link to spare", func(s *Subject) { s.setStates(topology.Down, 1) }, OK, "63.02 Gb/s keeps up with ports of 56 Gb/s"},
		{"rate unknown", func(s *Subject) { s.port(0).Rate = 0 }, Skipped, "mlx5_0"},
	})
}

func TestErrorCounters(t *testing.T) {
	set := func(value uint64) func(*Subject) {
		return func(s *Subject) { s.Counters.After.Ports["mlx5_1:1"]["counters/symbol_error"] = value }
	}
	runScenarios(t, "error-counters", []scenario{
		{"old errors", set(7), OK, "No error counter rose in 1m0s"},
		{"rising", set(19), Warn, "on mlx5_1:1, symbol_error rose by 12 to 19"},
		{"cleared", set(0), OK, ""},
		{"full", func(s *Subject) { set(65535)(s); s.Counters.Before = s.Counters.After }, Skipped, "perfquery -R -C mlx5_1 -P 1"},
		{"rising on an excluded port", func(s *Subject) { set(19)(s); s.port(2).ExcludedBy = "site.toml:1" }, OK, ""},
		{"a new port", func(s *Subject) { delete(s.Counters.Before.Ports, "mlx5_1:1") }, Skipped, "mlx5_1:1"},
		{"a saved tree", func(s *Subject) { s.Counters.Frozen = true }, Skipped, "saved tree"},
	})
}

func TestCardLocality(t *testing.T) {
	runScenarios(t, "card-locality", []scenario{
		{"unknown", func(s *Subject) { s.port(2).Card.NUMA = nil }, Warn, `ports = ["0000:02:00.0"]`},
		{"unknown and idle", func(s *Subject) { s.port(2).Card.NUMA = nil; s.setStates(topology.Down, 2, 3) }, OK, "On NUMA node 0: mlx5_0."},
		{"a software device", func(s *Subject) { s.port(2).Card.Attachment = topology.Attachment{}; s.setRoCE(2, 3) }, Skipped, "mlx5_1"},
		{"unknown, and no PCI address", func(s *Subject) { s.port(2).Card.Attachment, s.port(2).PCI = topology.Attachment{}, "" }, Warn, `ports = ["mlx5_1"]`},
		{"a copy without the NUMA nodes", func(s *Subject) {
			s.Hosts[0].Topology = machines.New(1, 1, 8)
			machines.AddCard(s.Hosts[0].Topology, 0, 1, machines.Gen3x8).NUMA = nil
		}, Skipped, "does not show the NUMA nodes"},
	})
}

func TestDistanceMatrix(t *testing.T) {
	runScenarios(t, "distance-matrix", []scenario{
		{"missing", func(s *Subject) { s.Hosts[0].Topology.Latency = nil }, Warn, "2 NUMA nodes"},
		{"not needed", func(s *Subject) {
			node := machines.New(1, 1, 8)
			machines.AddCard(node, 0, 1, machines.Gen3x8)
			node.Latency, s.Hosts[0].Topology = nil, node
		}, OK, "one NUMA node"},
	})
}

func TestRoCENeighbours(t *testing.T) {
	runScenarios(t, "roce-neighbours", []scenario{
		{"from an export", func(s *Subject) { s.port(0).Fabric = topology.Fabric{Network: topology.RoCE} }, Skipped, "just one subnet"},
		{"accepting", func(s *Subject) { machines.MakeRoCE(s.Hosts[0].Topology, false) }, OK, "No RoCE port refuses"},
		{"refusing", func(s *Subject) { machines.MakeRoCE(s.Hosts[0].Topology, true) }, Warn, "accept_local is 0"},
	})
}

func TestSubnetPrefix(t *testing.T) {
	sameLID := func(otherGUID string) func(*Subject) {
		return func(s *Subject) {
			s.cluster(2)
			s.Hosts[0].Addresses = []topology.Address{{Port: "mlx5_0:1", LID: 5, GUID: "a"}}
			s.Hosts[1].Addresses = []topology.Address{{Port: "mlx5_0:1", LID: 5, GUID: otherGUID}}
		}
	}
	runScenarios(t, "subnet-prefix", []scenario{
		{"two managers", func(s *Subject) { s.port(2).Fabric.ManagerLID = 7 }, Warn, "default prefix fe80:0000:0000:0000: mlx5_0:1 has its subnet manager at LID 1 and mlx5_1:1 at LID 7"},
		{"two managers, two prefixes", func(s *Subject) {
			s.port(2).Fabric.ManagerLID, s.port(2).Fabric.SubnetPrefix = 7, "fe80:0000:0000:0001"
		}, OK, ""},
		{"one wrong cable", func(s *Subject) { s.cluster(3); s.port(0).Fabric.ManagerLID = 7 }, OK, ""},
		{"a manager that has moved", func(s *Subject) {
			s.cluster(2)
			for p := range 4 {
				s.port(p).Fabric.ManagerLID = 7
			}
		}, OK, ""},
		{"one LID twice", sameLID("b"), Warn, "both have LID 5"},
		{"one export copied for two hosts", sameLID("a"), OK, ""},
		{"split by the site file", func(s *Subject) { s.port(0).Fabric.Name, s.port(2).Fabric.Name = "a", "b" }, Warn, "the site file puts"},
		{"managers unknown", func(s *Subject) { s.port(2).Fabric.ManagerLID = 0 }, Skipped, "subnet managers"},
	})
}

func TestRailCabling(t *testing.T) {
	miscabled := func(name string) func(*Subject) {
		return func(s *Subject) {
			s.cluster(3)
			s.port(1).Fabric.SubnetPrefix = "fe80:0000:0000:0001"
			for _, host := range s.Hosts {
				for _, port := range host.Topology.Ports() {
					port.Fabric.Name = name
				}
			}
		}
	}
	const says = "n3: mlx5_0:2 is on InfiniBand subnet fe80:0000:0000:0001"
	runScenarios(t, "rail-cabling", []scenario{
		{"one host", func(*Subject) {}, Skipped, "several hosts"},
		{"like hosts", func(s *Subject) { s.cluster(3) }, OK, ""},
		{"one port on another subnet", miscabled(""), Warn, says},
		{"under one name", miscabled("compute"), Warn, says},
	})
}

func TestFabricDeclared(t *testing.T) {
	runScenarios(t, "fabric-declared", []scenario{
		{"without hooks", func(*Subject) {}, OK, `fabric = "infiniband-1"`},
		{"InfiniBand may still answer", func(*Subject) {}, OK, "will not spread tasks until the fabric answers them, or you add"},
		{"RoCE never answers", func(s *Subject) { s.setRoCE(0, 1, 2, 3) }, OK, "will not spread tasks until you add this to /etc/railyard/site.toml"},
		{"with hooks", func(s *Subject) { s.System.SlurmHooks = true }, Warn, `fabric = "infiniband-1"`},
		{"with hooks and one port", func(s *Subject) { s.System.SlurmHooks = true; s.setStates(topology.Down, 1, 2, 3) }, OK, "no fabric needs"},
		{"a name for some of its ports", func(s *Subject) { s.port(0).Fabric.Name = "compute" }, OK, `fabric = "compute"`},
		{"a name that is taken", func(s *Subject) { s.port(0).Fabric.Name, s.port(0).Fabric.ManagerLID = "infiniband-1", 7 }, OK, `fabric = "infiniband-2"`},
		{"a wrong cable", func(s *Subject) { s.cluster(3); s.port(1).Fabric.ManagerLID = 7 }, Skipped, "see rail-cabling"},
	})
}

func TestProposedRulesDeclareEachFabric(t *testing.T) {
	s := healthy()
	s.cluster(3)
	for _, host := range s.Hosts {
		host.Topology.Ports()[1].Fabric.ManagerLID = 7
	}
	_, rules, _ := strings.Cut(finding(t, s, "fabric-declared").Fix, "\n")
	declared, err := site.Parse("site.toml", []byte(rules))
	if err != nil {
		t.Fatal(err)
	}
	for i, host := range s.Hosts {
		if s.Hosts[i].Topology, err = declared.Apply(host.Name, host.Topology); err != nil {
			t.Fatal(err)
		}
	}
	if got := finding(t, s, "fabric-declared"); got.Fix != "" {
		t.Errorf("after\n%s\nit still proposes %s", rules, got.Fix)
	}
	if first := s.Hosts[0].Topology.Ports()[0].Fabric.Name; s.port(0).Fabric.Name != first || s.port(1).Fabric.Name == first {
		t.Errorf("these rules join or split the wrong ports:\n%s", rules)
	}
}
