package sysfs

import "slices"

// TCPInterfaces returns the interfaces that UCX would take for TCP between hosts: those with a link and an IPv4 route, but no bridge.
func TCPInterfaces(root string) (names []string) {
	t, err := openTree(root)
	if err != nil {
		return nil
	}
	defer t.close()
	for _, r := range parseIPv4Routes(t.text(ipv4RouteFile)) {
		dir := netDir + "/" + r.netdev
		if _, bridge := t.list(dir + "/bridge"); !bridge && t.text(dir+"/carrier") == "1" && !slices.Contains(names, r.netdev) {
			names = append(names, r.netdev)
		}
	}
	return names
}
