package report

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/railyard-hpc/railyard/internal/diagnose/nodediff"
	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// NodeList writes a row for each group of like hosts, with its stale hosts apart, and then the drains and the links' problems.
func NodeList(page *Page, hosts []topology.Host, groups []*nodediff.LikeHosts, now time.Time) error {
	if len(groups) == 0 {
		page.Textf("No nodes. Add them with 'railyard node register' or 'railyard agent'.")
		return page.Flush()
	}
	table := Table{Header: []string{"HOSTS", "COUNT", "SOCKETS", "CORES", "GPUS", "PORTS UP", "OLDEST READING"}}
	for _, group := range groups {
		for _, stale := range []bool{false, true} {
			part := lists.Where(group.Hosts, func(host topology.Host) bool { return host.Stale == stale })
			if len(part) > 0 {
				table.Rows = append(table.Rows, groupRow(nodediff.LikeHosts{Hosts: part}, now))
			}
		}
	}
	page.Table(table)
	if drains := drainTable(hosts, now); len(drains.Rows) > 0 {
		page.Gap()
		page.Table(drains)
	}
	linkProblems(page, hosts, now)
	misfits(page, hosts)
	if unmatched := hosts[0].UnmatchedRules; len(unmatched) > 0 {
		page.Gap()
		page.Paragraph(Caution, "", "The site file names what no node has: "+strings.Join(unmatched, ", ")+".")
	}
	if len(groups) > 1 {
		page.Gap()
		page.Paragraph(Faint, "", "'railyard node diff' says how these differ.")
	}
	return page.Flush()
}

// misfits names the hosts that a site rule does not fit, with the first one's reason.
func misfits(page *Page, all []topology.Host) {
	if odd := lists.Where(all, func(host topology.Host) bool { return host.Misfit != "" }); len(odd) > 0 {
		page.Gap()
		page.Paragraph(Bad, "", "No job can be planned on "+Hosts(lists.Map(odd, func(host topology.Host) string { return host.Name }))+": "+odd[0].Misfit+".")
	}
}

func groupRow(group nodediff.LikeHosts, now time.Time) []Cell {
	oldest := slices.MinFunc(group.Hosts, func(a, b topology.Host) int { return a.ObservedAt.Compare(b.ObservedAt) })
	node := oldest.Topology
	age := Cell{Text: Age(oldest.ObservedAt, now)}
	if oldest.Stale {
		age = Cell{Text: "stale, " + age.Text, Tone: Bad}
	}
	live, all := livePorts(node), len(node.Ports())
	ports := Cell{Text: fmt.Sprintf("%d of %d", live, all)}
	if live < all {
		ports.Tone = Caution
	}
	number := func(n int) Cell { return Cell{Text: strconv.Itoa(n)} }
	return []Cell{{Text: Hosts(group.Names())}, number(len(group.Hosts)), number(len(node.Sockets)), number(len(node.Cores)), number(len(node.GPUs)), ports, age}
}

func livePorts(node *topology.Node) int {
	return len(lists.Where(node.Ports(), topology.PortRef.Alive))
}

// drainTable folds the hosts that have the same port drained for the same reason.
func drainTable(hosts []topology.Host, now time.Time) Table {
	type key struct{ port, text string }
	var drained lists.Groups[key, string]
	for _, host := range hosts {
		for _, port := range host.Topology.Ports() {
			if port.Drain != nil {
				drained.Add(key{port.Name(), describeDrain(port.Drain, now)}, host.Name)
			}
		}
	}
	table := Table{Header: []string{"HOSTS", "PORT", "DRAIN"}}
	for k, hosts := range drained.All() {
		table.Rows = append(table.Rows, []Cell{{Text: Hosts(hosts)}, {Text: k.port}, {Text: k.text, Tone: Caution}})
	}
	return table
}

type listedNodeJSON struct {
	Name string `json:"name"`
	// Group is a position in the list of groups.
	Group      int           `json:"kind"`
	ObservedAt *time.Time    `json:"observed_at"`
	Agent      bool          `json:"agent"`
	Stale      bool          `json:"stale"`
	Misfit     string        `json:"misfit"`
	Drains     []drainJSON   `json:"drains"`
	Problems   []problemJSON `json:"problems"`
	Product    string        `json:"product"`
	BIOS       string        `json:"bios"`
}

type likeHostsJSON struct {
	Hosts     []string `json:"hosts"`
	Count     int      `json:"count"`
	Sockets   int      `json:"sockets"`
	Cores     int      `json:"cores"`
	NUMANodes int      `json:"numa_nodes"`
	GPUs      int      `json:"gpus"`
	Ports     int      `json:"ports"`
	PortsUp   int      `json:"ports_up"`
}

// NodeListJSON writes the hosts in the order given, and their groups.
func NodeListJSON(w io.Writer, hosts []topology.Host, groups []*nodediff.LikeHosts) error {
	doc := struct {
		Nodes          []listedNodeJSON `json:"nodes"`
		Groups         []likeHostsJSON  `json:"kinds"`
		UnmatchedRules []string         `json:"unmatched_rules,omitempty"`
	}{Nodes: []listedNodeJSON{}, Groups: []likeHostsJSON{}}
	if len(hosts) > 0 {
		doc.UnmatchedRules = hosts[0].UnmatchedRules
	}
	groupOf := make(map[string]int, len(hosts))
	for i, group := range groups {
		node := group.Hosts[0].Topology
		doc.Groups = append(doc.Groups, likeHostsJSON{
			Hosts: group.Names(), Count: len(group.Hosts), Sockets: len(node.Sockets), Cores: len(node.Cores),
			NUMANodes: len(node.NUMA), GPUs: len(node.GPUs), Ports: len(node.Ports()), PortsUp: livePorts(node),
		})
		for _, host := range group.Hosts {
			groupOf[host.Name] = i
		}
	}
	for _, host := range hosts {
		entry := listedNodeJSON{
			Name: host.Name, Group: groupOf[host.Name], ObservedAt: timeOrNull(host.ObservedAt),
			Agent: host.Heartbeat > 0, Stale: host.Stale, Misfit: host.Misfit, Drains: []drainJSON{},
			Problems: problemsJSON(host), Product: host.Board.Product, BIOS: host.Board.BIOS,
		}
		for _, port := range host.Topology.Ports() {
			if drain := drainOf(port.Port); drain != nil {
				entry.Drains = append(entry.Drains, *drain)
			}
		}
		doc.Nodes = append(doc.Nodes, entry)
	}
	return JSON(w, doc)
}
