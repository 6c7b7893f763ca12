package explain

import (
	"fmt"
	"slices"
	"time"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/internal/text/phrase"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/hostlist"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Note is something that the user of a plan should know.
type Note struct {
	// Warning is set when the job may run badly or fail; other notes only inform.
	Warning bool   `json:"warning"`
	Text    string `json:"text"`
}

// Notes says what is amiss with a plan or its hosts. A healthy plan has none, so that users read them.
func Notes(plan *placement.Plan, now time.Time) []Note {
	notes := []Note{}
	add := func(warning bool, text string) {
		if text != "" {
			notes = append(notes, Note{Warning: warning, Text: text})
		}
	}
	if len(plan.Stale) > 0 {
		add(true, fmt.Sprintf("The data of %s is stale: the agent there has stopped reporting, so a port may have died since.", hostlist.Compress(plan.Stale)))
	}
	add(true, onHosts(plan, slowerNetworkNote))
	add(true, miscabledNote(plan))
	add(true, onHosts(plan, alikePlanesNote))
	add(true, onHosts(plan, fewerPortsNote))
	add(true, onHosts(plan, refusingNote))
	if plan.Owner != "" && plan.ID == "" {
		add(false, "The server could not store the plan, so it has no ID and cannot be explained later; the server's log says why.")
	}
	add(false, onNodes(plan, func(node *topology.Node) bool { return node.Slingshot },
		"The host has Slingshot, which railyard does not plan."))
	if plan.Network == "" {
		add(false, fmt.Sprintf("%s has no usable port, so the ranks get none; a job on one host runs without.", plan.Hosts[0].Host))
		return notes
	}
	add(false, evenedNote(plan))
	add(false, onPortsInUse(plan, func(port topology.PortRef) bool { return !port.Card.LocalityKnown() },
		"The locality of %s is unknown, so it is planned as the farthest; the site file can give the NUMA node."))
	add(false, ageNote(plan, now))
	return notes
}

// onHosts makes one note of what the layouts say, naming the hosts unless all say the same.
func onHosts(plan *placement.Plan, say func(*placement.Plan, *placement.Layout) string) string {
	said := make([]string, len(plan.Layouts))
	for i := range plan.Layouts {
		said[i] = say(plan, &plan.Layouts[i])
	}
	if len(slices.Compact(slices.Clone(said))) == 1 {
		return said[0]
	}
	var hostsOf lists.Groups[string, string]
	for _, placed := range plan.Hosts {
		if text := said[placed.Shape]; text != "" {
			hostsOf.Add(text, placed.Host)
		}
	}
	const most = 3
	var parts []string
	for text, hosts := range hostsOf.All() {
		if len(parts) == most {
			parts = append(parts, "Other hosts are in a like state.")
			break
		}
		parts = append(parts, fmt.Sprintf("On %s: %s", hostlist.Compress(hosts), text))
	}
	return phrase.Sentences(parts...)
}

// onNodes says a text of the hosts that match.
func onNodes(plan *placement.Plan, matches func(*topology.Node) bool, text string) string {
	return onHosts(plan, func(_ *placement.Plan, layout *placement.Layout) string {
		if !matches(layout.Node) {
			return ""
		}
		return text
	})
}

// onPortsInUse says a sentence, in which %s stands for their names, of the ports that have ranks and match.
func onPortsInUse(plan *placement.Plan, matches func(topology.PortRef) bool, format string) string {
	return onHosts(plan, func(_ *placement.Plan, layout *placement.Layout) string {
		return ofPorts(lists.Where(portsInUse(layout), matches), format)
	})
}

// ofPorts puts the ports' names into a sentence. It returns "" if there are none.
func ofPorts(ports []topology.PortRef, format string) string {
	if len(ports) == 0 {
		return ""
	}
	return fmt.Sprintf(format, phrase.List(topology.PortNames(ports)))
}

func portsInUse(layout *placement.Layout) (ports []topology.PortRef) {
	loads := layout.Loads()
	for p, port := range layout.Node.Ports() {
		if loads[p] > 0 {
			ports = append(ports, port)
		}
	}
	return ports
}

// ageNote speaks of a host that was registered long ago, and has no agent.
func ageNote(plan *placement.Plan, now time.Time) string {
	age := now.Sub(plan.Oldest.At)
	if plan.Oldest.At.IsZero() || age < 24*time.Hour || slices.Contains(plan.Stale, plan.Oldest.Host) {
		return ""
	}
	return fmt.Sprintf("The port states of %s are %s old; 'railyard agent' there would keep them true.", plan.Oldest.Host, phrase.Duration(age))
}

// slowerNetworkNote warns of a job that fell back to Ethernet for want of InfiniBand ports in service.
func slowerNetworkNote(plan *placement.Plan, layout *placement.Layout) string {
	faster := lists.Where(layout.Node.Ports(), func(port topology.PortRef) bool { return !port.Fabric.Network.IsEthernet() && port.Unfit == "" })
	if plan.Network == "" || !plan.Network.IsEthernet() || slices.ContainsFunc(faster, func(port topology.PortRef) bool { return port.Alive() && port.Drain == nil }) {
		return ""
	}
	return ofPorts(faster, "The job runs on "+plan.Network.Title()+", as %s cannot be used (down or drained).")
}

func miscabledNote(plan *placement.Plan) string {
	odd := plan.FabricMap().Miscabled
	if len(odd) == 0 {
		return ""
	}
	first := fmt.Sprintf("on %s, %s is %s", hostlist.Compress(odd[0].Hosts), odd[0].Name(), odd[0].Miscabling)
	if len(odd) == 1 {
		return "A cable may be wrong: " + first + "."
	}
	return "Cables may be wrong: " + first + ". 'railyard doctor' lists the others."
}

// evenedNote says that GPU hosts give up ports for NCCL because others have fewer.
func evenedNote(plan *placement.Plan) string {
	connected, even := plan.ConnectedPorts(), plan.EvenPorts()
	var cut, short []string
	count := 0
	for _, placed := range plan.Hosts {
		switch i := placed.Shape; {
		case len(plan.Layouts[i].Node.GPUs) == 0:
		case len(even[i]) < len(connected[i]):
			cut, count = append(cut, placed.Host), len(even[i])
		default:
			short = append(short, placed.Host)
		}
	}
	if cut == nil {
		return ""
	}
	return fmt.Sprintf("NCCL needs as many devices on every host, so it gets only %s on %s too, as there are no more on %s.",
		phrase.Count(count, "port"), hostlist.Compress(cut), hostlist.Compress(short))
}

// alikePlanesNote warns of planes that stay idle only because they have the prefix of the job's.
func alikePlanesNote(plan *placement.Plan, layout *placement.Layout) string {
	var idle []topology.PortRef
	for p, port := range layout.Node.Ports() {
		if layout.Unusable[p] == placement.CauseOtherPlane && plan.LookAlike(layout.Node, []int{p}, layout.Seats[0].Ports) {
			idle = append(idle, port)
		}
	}
	return ofPorts(idle, "No rank gets %s, on another plane with the same prefix, as a library would pair ports that do not meet; 'railyard doctor' says how to mend that.")
}

func fewerPortsNote(plan *placement.Plan, layout *placement.Layout) string {
	asked := plan.Options.PortsPerRank
	if plan.Network == "" || !slices.ContainsFunc(layout.Seats, func(s placement.Seat) bool { return len(s.Ports) < asked }) {
		return ""
	}
	if usable := len(layout.Usable()); usable < asked {
		return fmt.Sprintf("Ranks have fewer than the %d ports asked for, as the host has only %s.", asked, phrase.Count(usable, "usable port"))
	}
	return fmt.Sprintf("Some ranks have fewer than the %d ports asked for, as they may not use the others; 'railyard explain' says why.", asked)
}

func refusingNote(plan *placement.Plan, layout *placement.Layout) string {
	outcome := "so every rank gets all the ports"
	if plan.Options.PortsPerRank > 0 {
		outcome = "so under UCX ranks with different ports may fail to start"
	}
	return ofPorts(plan.Refusing(layout), "The host's other ports cannot reach %s, "+outcome+". As root, run '"+topology.AcceptLocal+"'.")
}
