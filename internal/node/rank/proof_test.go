package rank

import (
	"testing"

	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement/topology"
)

func TestAHookGoesByTheSubnetManagers(t *testing.T) {
	const compute, storage, ownPrefix = "0002:c903:0000:0001", "0002:c903:0000:0002", "fe80:0000:0000:0001"
	vouched := &Reach{Network: topology.InfiniBand, Fabrics: []string{compute + "/"}, Vouched: true}
	for name, c := range map[string]struct {
		third topology.Fabric
		reach *Reach
		want  Outcome
		spare int
	}{
		"one manager":                       {topology.Fabric{ManagerGUID: compute}, nil, Spread, 0},
		"a port without an answer":          {topology.Fabric{}, nil, Undeclared, 0},
		"storage with a prefix of its own":  {topology.Fabric{ManagerGUID: storage, SubnetPrefix: ownPrefix}, nil, Spread, 1},
		"storage that looks alike":          {topology.Fabric{ManagerGUID: storage}, nil, LookAlike, 0},
		"which no host is known to rely on": {topology.Fabric{ManagerGUID: storage}, vouched, Spread, 0},
	} {
		node := twoSockets()
		machines.AddCard(node, 1, 1, 100)
		for p, port := range node.Ports() {
			port.Fabric.ManagerGUID, port.Fabric.SubnetPrefix = compute, topology.DefaultSubnetPrefix
			if p == 2 {
				port.Fabric.ManagerGUID = c.third.ManagerGUID
			}
			if p == 2 && c.third.SubnetPrefix != "" {
				port.Fabric.SubnetPrefix = c.third.SubnetPrefix
			}
		}
		r := request(node, t.TempDir(), onCores(0, 8), 0)
		r.Unasked, r.Reach = true, c.reach
		if d := decide(t, r); d.Outcome != c.want || len(d.Spare) != c.spare {
			t.Errorf("%s: got %s with the spare ports %s", name, d.Outcome, d.Spare)
		}
	}
}
