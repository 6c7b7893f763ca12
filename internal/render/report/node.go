package report

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/internal/text/phrase"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Node writes a host's NUMA nodes, ports and GPUs, and the distances between them.
func Node(page *Page, host *topology.Host, now time.Time) error {
	node := host.Topology
	page.Paragraph(Strong, "", host.Name+": "+Hardware(node))
	if !node.Allowed.Covers(node.CPUs()) {
		page.Textf("Jobs may use CPUs %s only.", node.Allowed)
	}
	page.Gap()
	page.Table(numaTable(node))
	if len(node.GPUs) > 0 {
		page.Gap()
		page.Table(gpuTable(node))
	}
	page.Gap()
	if node.Slingshot {
		page.Textf("The node has Slingshot adapters, which railyard does not plan.")
	}
	if node.IOUnknown {
		page.Textf("Ports: unknown.")
		return page.Flush()
	}
	if len(node.Cards) == 0 {
		page.Textf("No RDMA device.")
		return page.Flush()
	}
	page.Table(portTable(node))
	for _, port := range node.Ports() {
		if remarks := Remarks(node, port, now); len(remarks) > 0 {
			page.Paragraph(Caution, "", port.Name()+": "+strings.Join(remarks, "; "))
		}
	}
	writeFabrics(page, node)
	switch {
	case host.Stale:
		page.Paragraph(Bad, "", "Stale: the host's agent last reported "+Age(host.ObservedAt, now)+".")
	case !host.ObservedAt.IsZero():
		page.Paragraph(Faint, "", "Port states were read "+Age(host.ObservedAt, now)+".")
	}
	page.Gap()
	writeDistances(page, node)
	return page.Flush()
}

func numaTable(node *topology.Node) Table {
	table := Table{Header: []string{"NUMA", "SOCKET", "CPUS"}}
	for _, numa := range node.NUMA {
		table.Rows = append(table.Rows, []Cell{
			{Text: strconv.Itoa(numa.ID)}, {Text: cmp.Or(phrase.Ranges(numa.Sockets), "-")}, {Text: cmp.Or(numa.CPUs.String(), "none")},
		})
	}
	return table
}

func gpuTable(node *topology.Node) Table {
	table := Table{Header: []string{"GPU", "VENDOR", "PCI", "NUMA"}}
	for _, gpu := range node.GPUs {
		table.Rows = append(table.Rows, []Cell{
			{Text: strconv.Itoa(gpu.Index)}, {Text: string(gpu.Vendor)}, {Text: gpu.PCI}, localityCell(gpu.Attachment),
		})
	}
	return table
}

func portTable(node *topology.Node) Table {
	table := Table{Header: []string{"PORT", "STATE", "NETWORK", "Gb/s", "CARD", "PCIe Gb/s", "NUMA"}}
	for _, port := range node.Ports() {
		table.Rows = append(table.Rows, []Cell{
			{Text: port.Name()}, stateCell(port.Port), {Text: cmp.Or(port.Fabric.Network.Title(), unknown)}, speedCell(port.Rate),
			{Text: cmp.Or(port.Card.PCI, "-")}, speedCell(port.Card.Link), localityCell(port.Card.Attachment),
		})
	}
	return table
}

func stateCell(port *topology.Port) Cell {
	cell := Cell{Text: string(port.State)}
	switch {
	case port.State == topology.Active:
		cell.Tone = Good
	case !port.Alive():
		cell.Tone = Bad
	}
	return cell
}

func speedCell(speed topology.Speed) Cell {
	if !speed.Known() {
		return Cell{Text: unknown, Tone: Faint}
	}
	return Cell{Text: strings.TrimSuffix(speed.String(), " Gb/s")}
}

func localityCell(device topology.Attachment) Cell {
	if !device.LocalityKnown() {
		return Cell{Text: unknown, Tone: Caution}
	}
	return Cell{Text: Locality(device)}
}

// writeFabrics says which live ports are on which fabric, where a network has several or the site named one.
func writeFabrics(page *Page, node *topology.Node) {
	var portsOn lists.Groups[topology.Fabric, string]
	for _, port := range lists.Where(node.Ports(), func(p topology.PortRef) bool { return p.Alive() && node.WhyUnfit(p) == "" }) {
		fabric := port.Fabric
		if fabric.Name != "" {
			fabric = topology.Fabric{Network: fabric.Network, Name: fabric.Name}
		}
		portsOn.Add(fabric, port.Name())
	}
	perNetwork := map[topology.Network]int{}
	for fabric := range portsOn.All() {
		perNetwork[fabric.Network]++
	}
	for fabric, ports := range portsOn.All() {
		if perNetwork[fabric.Network] > 1 || fabric.Name != "" {
			page.Textf("%v: %s", fabric, strings.Join(ports, ", "))
		}
	}
}

func writeDistances(page *Page, node *topology.Node) {
	page.Textf("Distance from each NUMA node, where 10 is local:")
	table := Table{Header: []string{"PORT"}, Right: true}
	for _, numa := range node.NUMA {
		table.Header = append(table.Header, strconv.Itoa(numa.ID))
	}
	for _, port := range node.Ports() {
		row := []Cell{{Text: port.Name()}}
		for from := range node.NUMA {
			distance := node.DistanceTo(from, port.Card.Attachment)
			cell := distanceCell(node, distance)
			if !distance.Known() {
				cell.Text = "?"
			} else if distance <= topology.SameNUMANode {
				cell.Tone = Good
			}
			row = append(row, cell)
		}
		table.Rows = append(table.Rows, row)
	}
	page.Table(table)
	if slices.ContainsFunc(node.Cards, func(card topology.Card) bool { return !card.LocalityKnown() }) {
		page.Paragraph(Plain, "? ", "unknown: the firmware does not say where the card is. A site file can.")
	}
	writeEstimated(page, node)
}

func distanceCell(node *topology.Node, distance topology.Distance) Cell {
	if !distance.Known() {
		return Cell{Text: unknown, Tone: Caution}
	}
	return Cell{Text: Distance(node, distance)}
}

// Distance writes one of a node's distances, with a ~ if it is estimated.
func Distance(node *topology.Node, distance topology.Distance) string {
	if distance.Known() && node.DistancesEstimated() {
		return "~" + distance.String()
	}
	return distance.String()
}

func writeEstimated(page *Page, node *topology.Node) {
	if node.DistancesEstimated() {
		page.Paragraph(Plain, "~ ", "estimated from the tree: the firmware gives no distance matrix.")
	}
}
