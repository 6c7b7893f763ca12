package placement_test

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/explain"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

func TestRanksShareThePortsOfAHostWhoseRailsRefuseEachOther(t *testing.T) {
	const one, both = "mlx5_0:1 mlx5_1:1", "mlx5_0:1+mlx5_1:1 mlx5_1:1+mlx5_0:1"
	roce := func(refusesLocal bool) *topology.Node { return machines.MakeRoCE(withCards(0, 1), refusesLocal) }
	withGPUs, routed := roce(true), roce(true)
	for g, card := range withGPUs.Cards {
		withGPUs.GPUs = append(withGPUs.GPUs, topology.GPU{Attachment: card.Attachment, Vendor: topology.NVIDIA, Index: g})
	}
	for i, port := range routed.Ports() {
		port.Fabric.Name, port.Fabric.IPSubnet = "routed", netip.PrefixFrom(netip.AddrFrom4([4]byte{10, byte(i)}), 16)
	}
	for name, c := range map[string]struct {
		node          *topology.Node
		options       placement.Options
		want, warning string
	}{
		"they accept":           {roce(false), placement.Options{}, one, ""},
		"they refuse":           {roce(true), placement.Options{}, both, "every rank gets all the ports"},
		"under any policy":      {roce(true), placement.Options{Policy: placement.Nearest}, both, "every rank gets all the ports"},
		"with GPUs":             {withGPUs, placement.Options{GPUsPerRank: 1}, both, "every rank gets all the ports"},
		"one port is asked for": {roce(true), placement.Options{PortsPerRank: 1}, one, "may fail to start"},
		"a router is between":   {routed, placement.Options{}, one, ""},
		"only one is usable":    {roce(true), placement.Options{Exclude: []string{"mlx5_1"}}, "mlx5_0:1 mlx5_0:1", ""},
	} {
		t.Run(name, func(t *testing.T) {
			plan := solve(t, placement.Job{Mapping: byCore(2, mapping.Socket), Options: c.options}, c.node)
			wantPorts(t, plan, c.want)
			notes := explain.Notes(plan, time.Now())
			at := slices.IndexFunc(notes, func(n explain.Note) bool { return n.Warning })
			if (at >= 0) != (c.warning != "") || at >= 0 && !strings.Contains(notes[at].Text, c.warning) {
				t.Errorf("got %+v; want the warning %q", notes, c.warning)
			}
		})
	}
}
