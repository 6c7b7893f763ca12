package sysfs

import (
	"cmp"
	"slices"

	"github.com/railyard-hpc/railyard/placement/topology"
)

// gidTable sums up an Ethernet port's GIDs. The kernel makes them from the MAC and IP addresses
// of the port's interfaces, and shows those of other network namespaces as zeros.
type gidTable struct {
	// entries is the table's size. A copy may hold only entry 0, or none.
	entries int
	// first is the first GID that is set, and netdev its interface.
	first, netdev string
	// ipv4 and ipv6 name the interfaces that have such an address: the port's own, VLANs or macvlans.
	ipv4, ipv6 []string
}

// A table has 255 entries or more, and the kernel fills the lowest free one. So once a GID is found, the search ends
// after gapAfterGID empty entries in a row, or gapAfterAddress if it is an IPv4 address. Only an empty table is read whole.
const gapAfterGID, gapAfterAddress = 16, 4

func (t *tree) gidTable(portDir string) gidTable {
	indexes, _ := t.list(portDir + "/gids")
	slices.SortStableFunc(indexes, func(a, b string) int { return cmp.Compare(len(a), len(b)) })
	table := gidTable{entries: len(indexes)}
	gap := 0
	for index, gid := range t.shortTexts(portDir+"/gids", indexes) {
		if !topology.GIDIsSet(gid) {
			if gap++; gap >= gapAfterGID && table.first != "" || gap >= gapAfterAddress && table.ipv4 != nil {
				break
			}
			continue
		}
		gap = 0
		address := topology.IPOfGID(gid)
		if table.first != "" && !address.IsValid() {
			continue
		}
		netdev := t.netdevName(portDir + "/gid_attrs/ndevs/" + index)
		if table.first == "" {
			table.first, table.netdev = gid, netdev
		}
		if address.Is4() {
			table.ipv4 = append(table.ipv4, netdev)
		} else if address.Is6() {
			table.ipv6 = append(table.ipv6, netdev)
		}
	}
	if table.first == "" {
		// iWARP has an interface but no GID of this form, and a copy may lack the GIDs.
		table.netdev = t.netdevName(portDir + "/gid_attrs/ndevs/0")
	}
	return table
}
