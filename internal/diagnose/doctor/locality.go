package doctor

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// cardLocality finds cards that the firmware puts on no NUMA node.
func cardLocality(s *Subject) Finding {
	return s.eachHost(func(host topology.Host) Finding {
		node := host.Topology
		var findings []Finding
		var unlocated, rules []string
		for _, ports := range byCard(inUse(node)) {
			switch port := ports[0]; {
			case port.Card.LocalityKnown():
				findings = append(findings, OK.because("On NUMA node %s", report.Locality(port.Card.Attachment)).of(port.Device))
			case homeCount(node) <= 1:
				findings = append(findings, Skipped.because("The source does not show the NUMA nodes").of(port.Device))
			case port.Card.PCI == "" && port.Fabric.Network.IsEthernet():
				findings = append(findings, Skipped.because("The source shows no PCI device to locate").of(port.Device))
			default:
				unlocated = append(unlocated, port.Device)
				rules = append(rules, "[[rule]]", fmt.Sprintf("ports = [%q]", cmp.Or(port.PCI, port.Card.PCI, port.Device)), "numa = N")
			}
		}
		if len(unlocated) > 0 {
			return Warn.because("The firmware gives no NUMA node for %s. railyard plans such a card as far from every rank.", strings.Join(unlocated, ", ")).
				fixedBy("Update %s, or look the slot's socket up in the board's manual and add this to the site file, with its NUMA node for N:%s", firmware(host.Board), verbatim(rules...))
		}
		return gravest(findings...)
	})
}

func firmware(board topology.Board) string {
	if board.BIOS == "" {
		return "the firmware"
	}
	return fmt.Sprintf("the BIOS of the %s (now %s)", cmp.Or(board.Product, "host"), board.BIOS)
}
