package sysfs

import (
	"encoding/binary"
	"syscall"
)

// interfacesWithGateway returns the index of each interface through which a route of any IPv4 table leads to a gateway.
func interfacesWithGateway() ([]int, error) {
	dump, err := syscall.NetlinkRIB(syscall.RTM_GETROUTE, syscall.AF_INET)
	if err != nil {
		return nil, err
	}
	messages, err := syscall.ParseNetlinkMessage(dump)
	if err != nil {
		return nil, err
	}
	// The offsets of rtm_scope and rtm_type in struct rtmsg, and of rtnh_ifindex in struct rtnexthop.
	const scope, routeType, hopIndex = 6, 7, 4
	var indexes []int
	for _, message := range messages {
		// A route without a gateway has the scope of its link or of the host.
		if message.Header.Type != syscall.RTM_NEWROUTE || message.Data[scope] != syscall.RT_SCOPE_UNIVERSE || message.Data[routeType] != syscall.RTN_UNICAST {
			continue
		}
		attributes, err := syscall.ParseNetlinkRouteAttr(&message)
		if err != nil {
			return nil, err
		}
		for _, attribute := range attributes {
			switch value := attribute.Value; attribute.Attr.Type {
			case syscall.RTA_OIF:
				indexes = append(indexes, int(binary.NativeEndian.Uint32(value)))
			case syscall.RTA_MULTIPATH:
				for ; len(value) >= syscall.SizeofRtNexthop; value = value[binary.NativeEndian.Uint16(value):] {
					indexes = append(indexes, int(binary.NativeEndian.Uint32(value[hopIndex:])))
				}
			}
		}
	}
	return indexes, nil
}
