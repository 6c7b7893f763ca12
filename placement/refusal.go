package placement

import (
	"fmt"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/fabric"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/hostlist"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// noSharedFabric says why the hosts of a job cannot reach each other.
func noSharedFabric(hostGroups []*hostGroup, fabrics *fabric.Map) error {
	for _, hg := range hostGroups {
		if len(hg.usable()) == 0 {
			return hg.noUsablePort()
		}
	}
	for _, hg := range hostGroups {
		for _, p := range hg.usable() {
			if port := fabrics.Of(hg.node)[p]; !port.HasFabric() {
				_, evidence := fabric.Between(port, port)
				return fault.Unsatisfiable.Errorf("the hosts share no fabric, as %s; run on hosts of one fabric or, if their topologies are old, read them again", evidence)
			}
		}
	}
	onAll := func(network topology.Network) bool {
		return !slices.ContainsFunc(hostGroups, func(hg *hostGroup) bool {
			return !slices.ContainsFunc(hg.usable(), func(p int) bool { return hg.fabrics[p].Network == network })
		})
	}
	if !slices.ContainsFunc(topology.Networks(), onAll) {
		has := describeEach(hostGroups, func(f topology.Fabric) string { return f.Network.Title() })
		return fault.Unsatisfiable.Errorf("the hosts share no fabric, as they have no kind of network in common (%s); run on hosts of one network", has)
	}
	has := describeEach(hostGroups, topology.Fabric.String)
	return fault.Unsatisfiable.Errorf("the hosts share no fabric (%s); run on hosts of one fabric or, if a router joins these, give them one name in the site file", has)
}

func (hg *hostGroup) noUsablePort() error {
	if hg.node.Slingshot {
		return fault.Unsatisfiable.Errorf("the fast network of %s is Slingshot, which railyard does not plan; start the job without railyard", hg.names())
	}
	states, wayOut := []string{}, "bring a port into service"
	for p, port := range hg.ports {
		state := "is " + string(hg.unusable[p].Reason())
		switch cause := hg.unusable[p]; {
		case cause == CauseDown && port.State != topology.StateUnknown:
			state = "is " + string(port.State)
		case cause == CauseUnfit:
			state = hg.node.WhyUnfit(port).Description()
		case cause == CauseJobExcluded || cause == CauseNotIncluded:
			wayOut = "change --include or --exclude,"
		}
		states = append(states, fmt.Sprintf("%s %s", port.Name(), state))
	}
	if len(states) == 0 {
		states = []string{"no RDMA device"}
	}
	return fault.Unsatisfiable.Errorf("no usable port on %s (%s), so its ranks could not reach the other hosts; %s or leave the host out", hg.names(), strings.Join(states, ", "), wayOut)
}

// describeEach lists the fabrics of each host, naming together the hosts that have the same.
func describeEach(hostGroups []*hostGroup, describe func(topology.Fabric) string) string {
	var hostsOf lists.Groups[string, string]
	for _, hg := range hostGroups {
		var has []string
		for _, p := range hg.usable() {
			if text := describe(hg.fabrics[p]); !slices.Contains(has, text) {
				has = append(has, text)
			}
		}
		hostsOf.Add(strings.Join(has, " and "), hg.hosts...)
	}
	var texts []string
	for text, hosts := range hostsOf.All() {
		texts = append(texts, hostlist.Compress(hosts)+" on "+text)
	}
	const most = 6
	if len(texts) > most {
		texts = append(texts[:most], "and more")
	}
	return strings.Join(texts, "; ")
}
