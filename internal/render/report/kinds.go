package report

import (
	"cmp"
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

// Kinds writes a row for each kind of host, with its stale hosts apart, and then the drains and the links' problems.
func Kinds(page *Page, kinds []*nodediff.LikeHosts, now time.Time) error {
	if len(kinds) == 0 {
		page.Textf("No nodes. Add them with 'railyard node register' or 'railyard agent'.")
		return page.Flush()
	}
	table := Table{Header: []string{"HOSTS", "COUNT", "SOCKETS", "CORES", "GPUS", "PORTS UP", "OLDEST READING"}}
	for _, kind := range kinds {
		for _, stale := range []bool{false, true} {
			hosts := lists.Where(kind.Hosts, func(host topology.Host) bool { return host.Stale == stale })
			if len(hosts) > 0 {
				table.Rows = append(table.Rows, kindRow(nodediff.LikeHosts{Hosts: hosts}, now))
			}
		}
	}
	page.Table(table)
	if drains := drainTable(kinds, now); len(drains.Rows) > 0 {
		page.Gap()
		page.Table(drains)
	}
	var hosts []topology.Host
	for _, kind := range kinds {
		hosts = append(hosts, kind.Hosts...)
	}
	linkProblems(page, hosts, now)
	misfits(page, hosts)
	if unmatched := hosts[0].UnmatchedRules; len(unmatched) > 0 {
		page.Gap()
		page.Paragraph(Caution, "", "The site file names what no node has: "+strings.Join(unmatched, ", ")+".")
	}
	if len(kinds) > 1 {
		page.Gap()
		page.Paragraph(Faint, "", "'railyard node diff' says how these differ.")
	}
	return page.Flush()
}

// misfits names the hosts that a site rule does not fit, with the first one's reason.
func misfits(page *Page, all []topology.Host) {
	var hosts []string
	var why string
	for _, host := range all {
		if host.Misfit != "" {
			hosts, why = append(hosts, host.Name), cmp.Or(why, host.Misfit)
		}
	}
	if hosts != nil {
		page.Gap()
		page.Paragraph(Bad, "", "No job can be planned on "+Hosts(hosts)+": "+why+".")
	}
}

func kindRow(kind nodediff.LikeHosts, now time.Time) []Cell {
	oldest := slices.MinFunc(kind.Hosts, func(a, b topology.Host) int { return a.ObservedAt.Compare(b.ObservedAt) })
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
	return []Cell{{Text: Hosts(kind.Names())}, number(len(kind.Hosts)), number(len(node.Sockets)), number(len(node.Cores)), number(len(node.GPUs)), ports, age}
}

func livePorts(node *topology.Node) int {
	return len(lists.Where(node.Ports(), topology.PortRef.Alive))
}

// drainTable folds the hosts that have the same port drained for the same reason.
func drainTable(kinds []*nodediff.LikeHosts, now time.Time) Table {
	type key struct{ port, text string }
	var drained lists.Groups[key, string]
	for _, kind := range kinds {
		for _, host := range kind.Hosts {
			for _, port := range host.Topology.Ports() {
				if port.Drain != nil {
					drained.Add(key{port.Name(), describeDrain(port.Drain, now)}, host.Name)
				}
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
	// Kind is a position in the list of kinds.
	Kind       int           `json:"kind"`
	ObservedAt *time.Time    `json:"observed_at"`
	Agent      bool          `json:"agent"`
	Stale      bool          `json:"stale"`
	Misfit     string        `json:"misfit"`
	Drains     []drainJSON   `json:"drains"`
	Problems   []problemJSON `json:"problems"`
	Product    string        `json:"product"`
	BIOS       string        `json:"bios"`
}

type kindJSON struct {
	Hosts     []string `json:"hosts"`
	Count     int      `json:"count"`
	Sockets   int      `json:"sockets"`
	Cores     int      `json:"cores"`
	NUMANodes int      `json:"numa_nodes"`
	GPUs      int      `json:"gpus"`
	Ports     int      `json:"ports"`
	PortsUp   int      `json:"ports_up"`
}

// KindsJSON writes the hosts in the order given, and their kinds.
func KindsJSON(w io.Writer, hosts []topology.Host, kinds []*nodediff.LikeHosts) error {
	doc := struct {
		Nodes          []listedNodeJSON `json:"nodes"`
		Kinds          []kindJSON       `json:"kinds"`
		UnmatchedRules []string         `json:"unmatched_rules,omitempty"`
	}{Nodes: []listedNodeJSON{}, Kinds: []kindJSON{}}
	if len(hosts) > 0 {
		doc.UnmatchedRules = hosts[0].UnmatchedRules
	}
	kindOf := make(map[string]int, len(hosts))
	for i, kind := range kinds {
		node := kind.Hosts[0].Topology
		doc.Kinds = append(doc.Kinds, kindJSON{
			Hosts: kind.Names(), Count: len(kind.Hosts), Sockets: len(node.Sockets), Cores: len(node.Cores),
			NUMANodes: len(node.NUMA), GPUs: len(node.GPUs), Ports: len(node.Ports()), PortsUp: livePorts(node),
		})
		for _, host := range kind.Hosts {
			kindOf[host.Name] = i
		}
	}
	for _, host := range hosts {
		entry := listedNodeJSON{
			Name: host.Name, Kind: kindOf[host.Name], ObservedAt: timeOrNull(host.ObservedAt),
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
