package wire_test

import (
	"net/netip"
	"testing"

	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/internal/wire"
	"github.com/railyard-hpc/railyard/placement/topology"
)

func TestRailsStoredWithoutTheRoutedFieldStayUsable(t *testing.T) {
	node := machines.New(1, 1, 4)
	machines.AddCard(node, 0, 1, machines.Gen5x16).Ports[0].Fabric = topology.Fabric{Network: topology.RoCE}
	machines.AddCard(node, 0, 1, machines.Gen5x16).Ports[0].Fabric = topology.Fabric{Network: topology.RoCE, IPSubnet: netip.MustParsePrefix("10.9.0.0/24")}
	m := wire.EncodeTopology(node)
	wantFirstPort := func(want topology.Unfitness) {
		t.Helper()
		kept, err := wire.DecodeKeptTopology(m)
		if err != nil {
			t.Fatal(err)
		}
		if got := kept.WhyUnfit(kept.Ports()[0]); got != want {
			t.Errorf("the port is unfit as %q; want %q", got, want)
		}
	}
	wantFirstPort(topology.NoAddress)
	for _, card := range m.GetCards() {
		card.GetPorts()[0].GetFabric().Routed = nil
	}
	wantFirstPort("")
}
