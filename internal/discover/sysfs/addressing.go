package sysfs

import (
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/topology"
)

const ipv4Dir = "proc/sys/net/ipv4/conf"

// readAddressing says of each Ethernet port whether it has an IP address, and how far that reaches.
func (t *tree) readAddressing(ports []*portReading) {
	if len(ports) == 0 {
		return
	}
	ipv4 := parseIPv4Routes(t.text(ipv4RouteFile))
	ipv6 := sync.OnceValue(func() []route { return parseIPv6Routes(t.text(ipv6RouteFile)) })
	hasGateway := sync.OnceValue(t.gatewayFinder)
	for _, port := range ports {
		// The libraries prefer IPv4 where a port has both.
		port.routes = port.ownRoutes(ipv4, port.gids.ipv4)
		if len(port.routes)+len(port.gids.ipv4) == 0 && len(port.gids.ipv6) > 0 {
			port.routes = port.ownRoutes(ipv6(), port.gids.ipv6)
		}
		only, confined := onlySubnet(port.routes)
		if confined && only.to.Addr().Is4() && hasGateway()(only) {
			port.routes, confined = append(port.routes, route{netdev: only.netdev, to: netip.PrefixFrom(netip.IPv4Unspecified(), 0), viaGateway: true}), false
		}
		if confined {
			port.IPSubnet = only.to
		} else {
			port.Routed = len(port.routes)+len(port.gids.ipv4)+len(port.gids.ipv6) > 0
		}
	}
	anyAddress := slices.ContainsFunc(ports, func(p *portReading) bool { return p.Routed || p.IPSubnet.IsValid() })
	for _, port := range ports {
		// A copy that has only GID 0 does not show whether the port has an address. If other ports have one, it is taken to.
		if cutShort := port.gids.entries == 0 || port.gids.entries == 1 && port.GID != ""; cutShort && anyAddress && !port.IPSubnet.IsValid() {
			port.Routed = true
		}
		if port.sharesOn = port.sharingInterface(ports); port.sharesOn != "" {
			value, known := t.ipv4Setting(port.sharesOn, "accept_local")
			port.RefusesLocal = known && value == 0
		}
	}
}

// ownRoutes returns the routes of the port's interface, of its VLANs, and of the interfaces named.
func (p *portReading) ownRoutes(all []route, netdevs []string) []route {
	return lists.Where(all, func(r route) bool {
		base, _, _ := strings.Cut(r.netdev, ".")
		own := r.netdev == p.Netdev || base == p.Netdev || slices.Contains(netdevs, r.netdev)
		return own && !r.to.Addr().IsLinkLocalUnicast() && !r.to.Addr().IsMulticast()
	})
}

// onlySubnet returns the route to the one subnet that the routes are confined to, if there is such.
func onlySubnet(routes []route) (only route, confined bool) {
	for _, r := range routes {
		switch {
		case r.viaGateway, r.to.Bits() == 0, r.isSubnet() && confined && r.to != only.to:
			return route{}, false
		case r.isSubnet():
			only, confined = r, true
		}
	}
	return only, confined
}

// sharingInterface returns the port's interface that is on one IPv4 subnet with another port's, or "".
func (p *portReading) sharingInterface(ports []*portReading) string {
	for _, own := range p.routes {
		beside := func(r route) bool { return r.isSubnet() && r.to == own.to && r.netdev != own.netdev }
		if own.isSubnet() && own.to.Addr().Is4() && slices.ContainsFunc(ports, func(other *portReading) bool { return other != p && slices.ContainsFunc(other.routes, beside) }) {
			return own.netdev
		}
	}
	return ""
}

// ipv4Setting returns a setting such as accept_local or arp_ignore, for which the
// kernel takes the greater of the interface's value and that of "all".
func (t *tree) ipv4Setting(netdev, name string) (value int, known bool) {
	if topology.ValidateDeviceName(netdev) != nil {
		return 0, false
	}
	all, allKnown := t.number(ipv4Dir + "/all/" + name)
	own, ownKnown := t.number(ipv4Dir + "/" + netdev + "/" + name)
	return max(all, own), allKnown && ownKnown
}
