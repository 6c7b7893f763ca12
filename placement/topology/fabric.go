package topology

import (
	"cmp"
	"fmt"
	"math/bits"
	"net/netip"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/internal/lists"
)

// Network is a kind of interconnect. A job never mixes two.
type Network string

// The kinds of network.
const (
	InfiniBand Network = "infiniband"
	OmniPath   Network = "omni-path"
	RoCE       Network = "roce"
	IWARP      Network = "iwarp"
	EFA        Network = "efa"
	USNIC      Network = "usnic"
)

// Networks lists every kind, the preferred first.
func Networks() []Network { return []Network{InfiniBand, OmniPath, EFA, RoCE, IWARP, USNIC} }

// IsEthernet reports whether the network has no subnet manager and no LIDs.
func (n Network) IsEthernet() bool { return n != InfiniBand && n != OmniPath }

// Title returns the name as it is written in a sentence.
func (n Network) Title() string {
	titles := map[Network]string{InfiniBand: "InfiniBand", OmniPath: "Omni-Path", RoCE: "RoCE", IWARP: "iWARP", EFA: "EFA", USNIC: "usNIC"}
	return cmp.Or(titles[n], string(n))
}

// DefaultSubnetPrefix is the prefix of every InfiniBand fabric whose admin set none.
const DefaultSubnetPrefix = "fe80:0000:0000:0000"

// defaultPartition is the key that every port has on a fabric whose admin set no partitions.
const defaultPartition = "ffff"

// Fabric holds what is known about which ports a port can reach.
type Fabric struct {
	Network Network
	// SubnetPrefix is the first half of GID 0, written like DefaultSubnetPrefix.
	// It is empty when unknown, and on Ethernet, where it means nothing.
	SubnetPrefix string
	// ManagerLID is the subnet manager's LID. No valid LID is 0, which stands for unknown.
	ManagerLID uint32
	// ManagerGUID is the subnet manager's own answer, written like Address.GUID. It changes when the manager fails over.
	ManagerGUID string
	// Dump names the fabric on which a dump of ibnetdiscover has the port.
	Dump string
	// Partitions lists the keys of the partitions that the port is a full member of, in the
	// order of its table, such as "8001,ffff". It is empty when unknown.
	Partitions string
	// SameLIDAs has bit r set if this port's rail and rail r were seen with the same LID,
	// which one fabric never gives out twice. MarkRepeatedLIDs sets it.
	SameLIDAs uint64
	// IPSubnet is the subnet of a RoCE or iWARP port that can reach no other subnet.
	IPSubnet netip.Prefix
	// Routed is set for such a port that has an IP address and may reach beyond its subnet.
	// A port with neither this nor IPSubnet has no known address.
	Routed bool
	// Name comes from the site file, and declares that the ports of this name reach each other.
	Name string
}

// HasAddress reports whether an Ethernet port is known to have an IP address.
func (f Fabric) HasAddress() bool { return f.Routed || f.IPSubnet.IsValid() }

// UsedPartition is the key that libraries use, the first of the port's table. It is empty when unknown.
func (f Fabric) UsedPartition() string {
	first, _, _ := strings.Cut(f.Partitions, ",")
	return first
}

// ManagerName is the subnet manager's GUID with the partition in use. Ports that have the same one reach
// each other, as those with one Name do. It is empty when unknown.
func (f Fabric) ManagerName() string {
	if f.ManagerGUID == "" {
		return ""
	}
	return f.ManagerGUID + "/" + f.UsedPartition()
}

// String names the fabric by what is known of it.
func (f Fabric) String() string {
	text := f.Network.Title()
	if f.Name != "" {
		return fmt.Sprintf("%s fabric %q", text, f.Name)
	}
	if f.SubnetPrefix != "" {
		text += " subnet " + f.SubnetPrefix
	}
	if f.IPSubnet.IsValid() {
		text += " subnet " + f.IPSubnet.String()
	}
	if f.Routed {
		text = "routed " + text
	}
	switch {
	case f.Dump != "":
		text += " in the dump " + f.Dump
	case f.ManagerGUID != "":
		text += " under the subnet manager " + f.ManagerGUID
	case f.ManagerLID != 0:
		text += fmt.Sprintf(" under the subnet manager at LID %d", f.ManagerLID)
	}
	if f.Partitions != "" && f.Partitions != defaultPartition {
		text += " with the partition keys " + f.Partitions
	}
	if f.SameLIDAs != 0 {
		text += fmt.Sprintf(" (the plane of rail %d)", bits.TrailingZeros64(^f.SameLIDAs))
	}
	return text
}

// AcceptLocal is the command that lets a host's RoCE ports reach each other.
const AcceptLocal = "sysctl -w net.ipv4.conf.all.accept_local=1"

// RefusingNeighbours returns those of one host's ports that another of them cannot reach, although
// both are on one RoCE subnet: the kernel ignores the other's ARP request, as it bears a local address.
func RefusingNeighbours(ports []PortRef) []PortRef {
	return lists.Where(ports, func(port PortRef) bool {
		return port.RefusesLocal && port.Fabric.Network == RoCE && slices.ContainsFunc(ports, func(other PortRef) bool {
			// A node does not hold the subnets of routed ports, so any two of them may be the pair.
			return other.Netdev != port.Netdev && other.Fabric.IPSubnet == port.Fabric.IPSubnet && other.Fabric.Routed == port.Fabric.Routed
		})
	})
}
