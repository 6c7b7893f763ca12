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

// check is one rule.
type check struct {
	id  string
	run func(*Subject) Finding
}

func checks() []check {
	return []check{
		{"port-state", portState},
		{"card-driver", cardDriver},
		{"link-speed", linkSpeed},
		{"pcie-slot", pcieSlot},
		{"error-counters", errorCounters},
		{"link-health", linkHealth},
		{"card-locality", cardLocality},
		{"distance-matrix", distanceMatrix},
		{"subnet-prefix", subnetPrefix},
		{"roce-neighbours", roceNeighbours},
		{"roce-address", roceAddress},
		{"arp-flux", arpFlux},
		{"bond-members", bondMembers},
		{"rail-cabling", railCabling},
		{"fabric-declared", fabricDeclared},
		{"site-rules", siteRules},
		{"registered-memory", registeredMemory},
		{"locked-memory", lockedMemory},
		{"receive-queues", receiveQueues},
		{"single-copy", singleCopy},
		{"mpi-version", mpiVersion},
		{"pyxis", pyxis},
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
	// ReceiveQueues stands in for the library's own setting, unless it is nil.
	ReceiveQueues Queues
	// Strict holds the checks whose warnings are to fail.
	Strict []string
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
func Examine(subject *Subject) Report {
	var r Report
	for _, c := range checks() {
		found := c.run(subject)
		if found.Status == Warn && slices.Contains(subject.Strict, c.id) {
			found.Status = Fail
		}
		r.Checks = append(r.Checks, Result{c.id, found})
	}
	return r
}

// ParseChecks reads the IDs of checks with commas between them, or "all".
func ParseChecks(list string) ([]string, error) {
	var all []string
	for _, c := range checks() {
		all = append(all, c.id)
	}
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
	n := 0
	for _, result := range r.Checks {
		if result.Status == status {
			n++
		}
	}
	return n
}

// eachHost judges the hosts that have an RDMA device, and names the hosts of each finding if there are several.
func (s *Subject) eachHost(judge func(topology.Host) Finding) Finding {
	var hostsOf lists.Groups[Finding, string]
	for _, host := range s.withCards() {
		hostsOf.Add(judge(host), host.Name)
	}
	if hostsOf.Len() == 0 {
		return s.noDevice()
	}
	var findings []Finding
	for finding, hosts := range hostsOf.All() {
		if len(s.Hosts) > 1 {
			finding.Detail = report.Hosts(hosts) + ": " + finding.Detail
		}
		findings = append(findings, finding)
	}
	return gravest(findings...)
}

// eachNode is eachHost for a rule that is the same on like hosts, and so runs once for them.
func (s *Subject) eachNode(judge func(*topology.Node) Finding) Finding {
	judged := map[*topology.Node]Finding{}
	return s.eachHost(func(host topology.Host) Finding {
		if _, ok := judged[host.Topology]; !ok {
			judged[host.Topology] = judge(host.Topology)
		}
		return judged[host.Topology]
	})
}

func (s *Subject) withCards() []topology.Host {
	return lists.Where(s.Hosts, func(host topology.Host) bool { return len(host.Topology.Cards) > 0 })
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

func noPortInUse() Finding { return Skipped.because("No port is in use.") }

func needsSystem(what string) Finding {
	return Skipped.because("A topology does not show %s; run this on the node, or on its capture with --root.", what)
}
