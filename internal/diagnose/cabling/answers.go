package cabling

import (
	"slices"

	"github.com/railyard-hpc/railyard/internal/discover/ibdiag"
	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/fabric"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Answered returns the cables that the hosts themselves know of: those to their leaves, and none between switches.
func Answered(hosts []topology.Host) (fabrics []ibdiag.Fabric) {
	survey := fabric.Survey(hosts)
	var cablesOn lists.Groups[topology.Fabric, ibdiag.Cable]
	for _, host := range hosts {
		for _, port := range survey.Of(host.Topology) {
			if address := host.AddressOf(port.PortRef); port.HasFabric() && address.Leaf.GUID != "" && !port.Virtual {
				cablesOn.Add(port.On, ibdiag.Cable{Link: port.Rate.String(), Rate: port.Rate, Ends: [2]ibdiag.End{
					{GUID: ibdiag.ParseGUID(address.GUID), Port: port.Number},
					{GUID: ibdiag.ParseGUID(address.Leaf.GUID), Port: address.Leaf.Port, IsSwitch: true, Description: address.Leaf.Name},
				}})
			}
		}
	}
	for on, cables := range cablesOn.All() {
		fabrics = append(fabrics, ibdiag.Fabric{Name: on.String(), Cables: cables})
	}
	return fabrics
}

// FaultsOf returns the findings on the hosts' own cables, by the dumps' fabrics or else by the hosts' answers.
func FaultsOf(hosts []topology.Host, dumped []ibdiag.Fabric) []Finding {
	names := map[string]bool{}
	for _, host := range hosts {
		names[host.Name] = true
	}
	if dumped == nil {
		// A host may lack an answer and not a cable, and its own topology shows a link that is down or slow.
		return lists.Where(Check(Answered(hosts), hosts).Findings, func(f Finding) bool { return f.ID.IsWrongCable() })
	}
	return slices.DeleteFunc(Check(dumped, hosts).Findings, func(f Finding) bool { return !names[f.Host] })
}
