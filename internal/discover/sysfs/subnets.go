package sysfs

import (
	"encoding/binary"
	"math/bits"
	"net/netip"
	"strconv"
	"strings"
	"sync"

	"github.com/railyard-hpc/railyard/placement/topology"
)

const (
	routeFile = "proc/net/route"
	ipv4Dir   = "proc/sys/net/ipv4/conf"
)

// subnetFinder returns the IPv4 subnet to which an interface is confined, if that
// is known, and then whether it drops packets from the host's own addresses.
type subnetFinder func(netdev string) (subnet netip.Prefix, refusesLocal bool)

// subnets reads the routing table when it is first needed.
func (t *tree) subnets() subnetFinder {
	table := sync.OnceValue(func() string { return t.text(routeFile) })
	refuses := func(netdev string) bool { return t.text(ipv4Dir+"/"+netdev+"/accept_local") == "0" }
	allRefuse := sync.OnceValue(func() bool { return refuses("all") })
	return func(netdev string) (netip.Prefix, bool) {
		if netdev == "" {
			return netip.Prefix{}, false
		}
		subnet, holder := confinedTo(table(), netdev)
		// Either setting lets such packets in.
		return subnet, subnet.IsValid() && allRefuse() && topology.ValidateDeviceName(holder) == nil && refuses(holder)
	}
}

// routesOf returns the table's lines for an interface and its VLANs.
func routesOf(table, netdev string) []string {
	var routes []string
	for line := range strings.Lines(table) {
		if rest, fits := strings.CutPrefix(line, netdev); fits && rest != "" && strings.IndexByte(". \t", rest[0]) >= 0 {
			routes = append(routes, line)
		}
	}
	return routes
}

// confinedTo returns an interface's only subnet, and the holder of that: itself or one of its VLANs.
// On a routed fabric, which has a gateway or a tiny subnet for each cable, subnets do not say who reaches whom.
func confinedTo(table, netdev string) (only netip.Prefix, holder string) {
	const destination, gateway, mask, pointToPointBits = 1, 2, 7, 30
	for _, route := range routesOf(table, netdev) {
		fields := strings.Fields(route)
		if len(fields) <= mask {
			continue
		}
		var address [4]byte
		binary.NativeEndian.PutUint32(address[:], hexWord(fields[destination]))
		subnet := netip.PrefixFrom(netip.AddrFrom4(address), bits.OnesCount32(hexWord(fields[mask])))
		switch {
		case hexWord(fields[gateway]) != 0:
			return netip.Prefix{}, ""
		case subnet.Bits() == 0, subnet.Bits() >= pointToPointBits, subnet.Addr().IsLinkLocalUnicast(), subnet.Addr().IsMulticast():
		case only.IsValid() && only != subnet:
			return netip.Prefix{}, ""
		default:
			only, holder = subnet, fields[0]
		}
	}
	return only, holder
}

func hexWord(digits string) uint32 {
	word, _ := strconv.ParseUint(digits, 16, 32)
	return uint32(word)
}
