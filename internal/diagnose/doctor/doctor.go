// Package doctor looks for what makes a node slow or unfit for MPI jobs.
//
// A check is a function of a Subject, in a file of its own and listed in checks.
// It does no I/O: ReadSystem, Watch.Counters and AskBuild gather the facts first.
package doctor

import (
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/internal/discover/ibdiag"
	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/site"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// check is one rule. It is skipped without what it needs.
type check struct {
	id    string
	needs need
	run   func(*Subject) Finding
}

type need int

const (
	needsNothing need = iota
	needsCard
	// needsSystem is needsCard, and more of the machine than its topology.
	needsSystem
)

func checks() []check {
	return []check{
		{"port-state", needsCard, portState},
		{"card-driver", needsNothing, cardDriver},
		{"link-speed", needsCard, linkSpeed},
		{"pcie-slot", needsCard, perNode(pcieSlot)},
		{"error-counters", needsSystem, perNode(errorCounters)},
		{"link-health", needsNothing, linkHealth},
		{"card-locality", needsCard, cardLocality},
		{"distance-matrix", needsCard, perNode(distanceMatrix)},
		{"subnet-prefix", needsCard, subnetPrefix},
		{"roce-neighbours", needsCard, onEthernet(roceNeighbours)},
		{"roce-address", needsCard, onEthernet(roceAddress)},
		{"arp-flux", needsSystem, onEthernet(arpFlux)},
		{"bond-members", needsSystem, onEthernet(bondMembers)},
		{"rail-cabling", needsCard, railCabling},
		{"fabric-declared", needsCard, fabricDeclared},
		{"site-rules", needsCard, siteRules},
		{"registered-memory", needsSystem, registeredMemory},
		{"locked-memory", needsSystem, lockedMemory},
		{"receive-queues", needsCard, perNode(receiveQueues)},
		{"single-copy", needsNothing, singleCopy},
		{"mpi-version", needsNothing, mpiVersion},
		{"pyxis", needsNothing, pyxis},
	}
}

// Subject is all that is known of the hosts under examination.
type Subject struct {
	// Hosts has the site's rules and the drains applied.
	Hosts []topology.Host
	// WholeCluster is set when Hosts are all that the site file is for, or a server's. Site is nil without one, and for a server's.
	WholeCluster bool
	Site         *site.Site
	// Fabrics holds those of any dumps. FabricUnknown says why the only host's own fabric did not answer.
	Fabrics       []ibdiag.Fabric
	FabricUnknown error
	// System and Counters describe the only host. They are nil when just its topology is known.
	System   *System
	Counters *Counters
	MPI      MPI
	// Ranks is the size of the job to size receive queues for, or zero.
	Ranks int
	// ReceiveQueues stands in for the library's own setting, unless it is empty.
	ReceiveQueues Queues
	// Strict holds the checks whose warnings are to fail.
	Strict []string

	withCards []topology.Host
	survey    fabricSurvey
}

// Result is the finding of one check.
type Result struct {
	ID string `json:"id"`
	Finding
}

// Report holds a result for every check.
type Report struct {
	Checks []Result `json:"checks"`
}

// Examine runs every check.
func Examine(s *Subject) Report {
	s.withCards = lists.Where(s.Hosts, func(host topology.Host) bool { return len(host.Topology.Cards) > 0 })
	s.survey = surveyFabrics(s.Hosts)
	var r Report
	for _, c := range checks() {
		var found Finding
		switch {
		case c.needs >= needsCard && len(s.withCards) == 0:
			found = s.noDevice()
		case c.needs == needsSystem && s.System == nil:
			found = onlyTopology
		default:
			found = c.run(s)
		}
		if found.Status == Warn && slices.Contains(s.Strict, c.id) {
			found.Status = Fail
		}
		r.Checks = append(r.Checks, Result{c.id, found})
	}
	return r
}

// ParseChecks reads the IDs of checks with commas between them, or "all".
func ParseChecks(list string) ([]string, error) {
	all := lists.Map(checks(), func(c check) string { return c.id })
	if list == "all" {
		return all, nil
	}
	ids := strings.Split(list, ",")
	for _, id := range ids {
		if !slices.Contains(all, id) {
			return nil, fault.Invalid.Errorf("there is no check %q; write all, or some of %s", id, strings.Join(all, ", "))
		}
	}
	return ids, nil
}

// Count returns how many checks have that status.
func (r Report) Count(status Status) int {
	return len(lists.Where(r.Checks, func(result Result) bool { return result.Status == status }))
}

// eachHost judges the hosts that have an RDMA device, and names the hosts of each finding if there are several.
func (s *Subject) eachHost(judge func(topology.Host) Finding) Finding {
	var findings []Finding
	for finding, hosts := range lists.GroupBy(s.withCards, judge).All() {
		if len(s.Hosts) > 1 {
			finding.Detail = report.Hosts(lists.Map(hosts, func(host topology.Host) string { return host.Name })) + ": " + finding.Detail
		}
		findings = append(findings, finding)
	}
	return gravest(findings...)
}

// perNode makes a check of a rule that is the same on like hosts, and so runs once for them.
func perNode(judge func(*Subject, *topology.Node) Finding) func(*Subject) Finding {
	return func(s *Subject) Finding {
		judged := map[*topology.Node]Finding{}
		return s.eachHost(func(host topology.Host) Finding {
			if _, ok := judged[host.Topology]; !ok {
				judged[host.Topology] = judge(s, host.Topology)
			}
			return judged[host.Topology]
		})
	}
}

// onEthernet is perNode for a rule that applies only if some host has an Ethernet port.
func onEthernet(judge func(*Subject, *topology.Node) Finding) func(*Subject) Finding {
	hasEthernet := func(host topology.Host) bool {
		return slices.ContainsFunc(host.Topology.Ports(), func(port topology.PortRef) bool { return port.Fabric.Network.IsEthernet() })
	}
	return func(s *Subject) Finding {
		if !slices.ContainsFunc(s.withCards, hasEthernet) {
			return Skipped.because("There is no Ethernet port.")
		}
		return perNode(judge)(s)
	}
}

func (s *Subject) noDevice() Finding {
	if slices.ContainsFunc(s.Hosts, func(host topology.Host) bool { return host.Topology.IOUnknown }) {
		return Skipped.because("The export was made without I/O devices.")
	}
	if slices.ContainsFunc(s.Hosts, func(host topology.Host) bool { return host.Topology.Slingshot }) {
		return Skipped.because("The network is Slingshot, which railyard does not plan.")
	}
	return Skipped.because("There is no RDMA device.")
}

var onlyTopology = Finding{Status: Skipped, Detail: "A topology does not show this; run doctor on the node."}
