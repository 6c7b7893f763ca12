package topology

import (
	"net/netip"
	"strings"
)

// gidHalves returns the subnet prefix and the GUID, or nothing for a GID that is not set.
func gidHalves(gid string) (prefix, guid string) {
	const half = len(DefaultSubnetPrefix)
	gid = strings.ToLower(gid)
	if len(gid) != 2*half+1 || !isHexQuad(gid[:half]) || !isGUID(gid[half+1:]) {
		return "", ""
	}
	return gid[:half], gid[half+1:]
}

func isGUID(text string) bool { return isHexQuad(text) && text != "0000:0000:0000:0000" }

// GIDIsSet reports whether an entry of a GID table, written as eight groups of four hex digits, is in use.
func GIDIsSet(gid string) bool {
	_, guid := gidHalves(gid)
	return guid != ""
}

// IPOfGID returns the IP address that a RoCE GID stands for. It returns none for the
// link-local GID, which every port makes from its MAC address.
func IPOfGID(gid string) netip.Addr {
	address, _ := netip.ParseAddr(gid)
	if !GIDIsSet(gid) || !address.Is4In6() && !address.IsGlobalUnicast() {
		return netip.Addr{}
	}
	return address.Unmap()
}
