package sysfs

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/bits"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

const (
	// ipv4RouteFile holds only the main table, and ipv6RouteFile all tables.
	ipv4RouteFile = "proc/net/route"
	ipv6RouteFile = "proc/net/ipv6_route"
	// routeTrieFile holds all IPv4 tables, but names no interface.
	routeTrieFile = "proc/net/fib_trie"

	flagUp, flagGateway = 0x1, 0x2
)

// route is one line of a routing table.
type route struct {
	netdev     string
	to         netip.Prefix
	viaGateway bool
}

// isSubnet reports whether the route leads straight to other hosts. A /30 or /31 holds only the switch.
func (r route) isSubnet() bool {
	return !r.viaGateway && r.to.Bits() > 0 && r.to.Bits() < r.to.Addr().BitLen()-2
}

func parseIPv4Routes(table string) []route {
	const netdev, destination, gateway, flags, mask = 0, 1, 2, 3, 7
	var routes []route
	for line := range strings.Lines(table) {
		fields := strings.Fields(line)
		if len(fields) <= mask || fields[netdev] == "Iface" {
			continue
		}
		address := [4]byte(binary.NativeEndian.AppendUint32(nil, hexWord(fields[destination])))
		to := netip.PrefixFrom(netip.AddrFrom4(address), bits.OnesCount32(hexWord(fields[mask])))
		routes = append(routes, route{fields[netdev], to, hexWord(fields[gateway]) != 0 || hexWord(fields[flags])&flagGateway != 0})
	}
	return routes
}

func parseIPv6Routes(table string) []route {
	const destination, length, flags, netdev = 0, 1, 8, 9
	var routes []route
	for line := range strings.Lines(table) {
		fields := strings.Fields(line)
		if len(fields) <= netdev {
			continue
		}
		raw, _ := hex.DecodeString(fields[destination])
		address, _ := netip.AddrFromSlice(raw)
		if to := netip.PrefixFrom(address, int(hexWord(fields[length]))); to.IsValid() && address.Is6() {
			routes = append(routes, route{fields[netdev], to, hexWord(fields[flags])&flagGateway != 0})
		}
	}
	return routes
}

func hexWord(digits string) uint32 {
	word, _ := strconv.ParseUint(digits, 16, 32)
	return uint32(word)
}

// line writes the route as the kernel does, without the gateway's address, and says in which file.
func (r route) line() (file, text string) {
	flags, address := flagUp, r.to.Addr().AsSlice()
	if r.viaGateway {
		flags |= flagGateway
	}
	if r.to.Addr().Is4() {
		return ipv4RouteFile, fmt.Sprintf("%s\t%08X\t00000000\t%04X\t0\t0\t0\t%08X\n", r.netdev,
			binary.NativeEndian.Uint32(address), flags, binary.NativeEndian.Uint32(net.CIDRMask(r.to.Bits(), 32)))
	}
	return ipv6RouteFile, fmt.Sprintf("%x %02x %032x 00 %032x 00000000 00000000 00000000 %08x %s\n", address, r.to.Bits(), 0, 0, flags, r.netdev)
}

// gatewayFinder returns a function that tells whether the interface of an IPv4 subnet has a gateway that
// ipv4RouteFile does not show: in a table of its own ("ip rule from ADDRESS lookup 101"), or as one of several next hops.
func (t *tree) gatewayFinder() func(subnet route) bool {
	if t.live() {
		if indexes, err := interfacesWithGateway(); err == nil {
			return func(subnet route) bool {
				index, _ := t.number(netDir + "/" + subnet.netdev + "/ifindex")
				return slices.Contains(indexes, index)
			}
		}
	}
	subnets, bareTables := parseRouteTrie(t.text(routeTrieFile))
	// A table that holds only a gateway does not say whose it is. One is usual for a VPN
	// or a management port, whereas several are the sign of a table for each rail.
	return func(subnet route) bool { return bareTables > 1 || slices.Contains(subnets, subnet.to) }
}

// parseRouteTrie looks at the tables that an admin added and that have a gateway.
// It returns the subnets in them, and counts those that have none.
func parseRouteTrie(trie string) (subnets []netip.Prefix, bareTables int) {
	type table struct {
		subnets    []netip.Prefix
		hasGateway bool
	}
	var added []*table
	current, address := &table{}, ""
	for line := range strings.Lines(trie) {
		switch fields := strings.Fields(line); {
		case len(fields) > 0 && strings.HasSuffix(fields[len(fields)-1], ":"):
			if current = new(table); fields[0] == "Id" {
				added = append(added, current)
			}
		case len(fields) == 2 && fields[0] == "|--":
			address = fields[1]
		case len(fields) < 3 || fields[2] != "UNICAST":
		case fields[1] == "universe":
			current.hasGateway = true
		default:
			if subnet, err := netip.ParsePrefix(address + fields[0]); err == nil {
				current.subnets = append(current.subnets, subnet)
			}
		}
	}
	for _, table := range added {
		if table.hasGateway && len(table.subnets) == 0 {
			bareTables++
		} else if table.hasGateway {
			subnets = append(subnets, table.subnets...)
		}
	}
	return subnets, bareTables
}
