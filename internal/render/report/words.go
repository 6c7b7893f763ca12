package report

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/railyard-hpc/railyard/internal/text/phrase"
	"github.com/railyard-hpc/railyard/placement/hostlist"
	"github.com/railyard-hpc/railyard/placement/topology"
)

const unknown = "unknown"

// Hosts folds host names into ranges.
func Hosts(names []string) string {
	return hostlist.Compress(slices.SortedFunc(slices.Values(names), hostlist.Compare))
}

// Locality names a device's NUMA nodes.
func Locality(device topology.Attachment) string { return cmp.Or(phrase.Ranges(device.NUMA), unknown) }

// Hardware sums a node up, such as "2 sockets, 48 cores, 2 NUMA nodes, 1 card, 2 ports".
func Hardware(node *topology.Node) string {
	parts := []string{
		phrase.Count(len(node.Sockets), "socket"), phrase.Count(len(node.Cores), "core"), phrase.Count(len(node.NUMA), "NUMA node"),
	}
	if len(node.Cards) > 0 {
		parts = append(parts, phrase.Count(len(node.Cards), "card"), phrase.Count(len(node.Ports()), "port"))
	}
	if len(node.GPUs) > 0 {
		parts = append(parts, phrase.Count(len(node.GPUs), "GPU"))
	}
	return strings.Join(parts, ", ")
}

// Age says roughly how long ago something was, such as "3 minutes ago".
func Age(at, now time.Time) string {
	switch {
	case at.IsZero():
		return unknown
	case now.Sub(at) < time.Second:
		return "just now"
	}
	return phrase.Duration(now.Sub(at)) + " ago"
}

// describeDrain says who drained a port, when and why.
func describeDrain(drain *topology.Drain, now time.Time) string {
	text := "drained"
	if !drain.At.IsZero() {
		text += " " + Age(drain.At, now)
	}
	if drain.By != "" {
		text += " by " + drain.By
	}
	if drain.Reason != "" {
		text += ": " + drain.Reason
	}
	return text
}

// Remarks lists what is unusual about a port.
func Remarks(node *topology.Node, port topology.PortRef, now time.Time) []string {
	var remarks []string
	add := func(applies bool, remark string) {
		if applies {
			remarks = append(remarks, remark)
		}
	}
	if why := node.WhyUnfit(port); why != "" {
		add(port.Alive(), "not for jobs, as it "+why.Description())
	}
	if half, shared := node.OtherHalf(port); shared {
		remarks = append(remarks, "shares its cable with "+half.Name())
	}
	add(port.BondMembers > 0, "a bond, whose rate is the sum of "+phrase.Count(port.BondMembers, "link"))
	if port.Drain != nil {
		remarks = append(remarks, describeDrain(port.Drain, now))
	}
	card := port.Card
	add(port.ExcludedBy != "", "excluded by "+port.ExcludedBy)
	add(port.State == topology.StateUnknown && port.NoLID, "has no LID, so it is taken as not connected")
	add(port.Virtual, "a virtual function")
	add(card.Link.Known() && card.Link < card.CapableLink, "its PCIe link runs at "+card.Link.String()+" of "+card.CapableLink.String())
	add(card.LocalitySetBy != "", "locality set by "+card.LocalitySetBy)
	add(port.RateSetBy != "", "rate set by "+port.RateSetBy)
	add(port.FabricSetBy != "", "fabric set by "+port.FabricSetBy)
	return remarks
}
