package ibdiag_test

import (
	"testing"

	"github.com/railyard-hpc/railyard/internal/discover/ibdiag"
	"github.com/railyard-hpc/railyard/internal/discover/ibdiag/ibdiagtest"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement/topology"
)

func TestAPortIsFoundByAnySpellingOfItsHost(t *testing.T) {
	var net ibdiagtest.Net
	ofN1 := net.Plug("n1 mlx5_0", "a", "4xNDR")
	net.Plug("n2 mlx5_0", "b", "4xNDR")
	net.Plug("n3.a.org mlx5_0", "c", "4xNDR")
	net.Plug("n3.b.org mlx5_0", "d", "4xNDR")
	cables, err := ibdiag.Parse([]byte(net.Dump()))
	testenv.Must(t, err)
	index := ibdiag.NewIndex(ibdiag.Fabrics(ibdiag.Dump{Name: "ib", Cables: cables}))
	node := machines.New(1, 1, 2)
	machines.AddCard(node, 0, 1, machines.Gen4x16)
	port := node.Ports()[0]
	for _, c := range []struct{ host, guid, leaf string }{
		{"n1.example.org", ofN1, "a"},
		{"n2", ofN1, "b"},
		{"N2", ofN1, "b"},
		{"n2.example.org", ofN1, "b"},
		{"n2.example.org", "", "b"},
		{"n3.a.org", "", ""},
		{"n3", "", ""},
	} {
		host := topology.Host{Name: c.host, Topology: node, Addresses: []topology.Address{{Port: port.Name(), GUID: c.guid}}}
		index.Join(&host)
		if got := host.AddressOf(port).Leaf.Name; got != c.leaf {
			t.Errorf("%s with the GUID %q is on the leaf %q; want %q", c.host, c.guid, got, c.leaf)
		}
	}
}
