package sysfs

import (
	"net"
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/railyard-hpc/railyard/internal/testenv"
)

// TestGatewaysOfARealKernel runs itself again in a network namespace with routes of its own.
func TestGatewaysOfARealKernel(t *testing.T) {
	const inside = "RAILYARD_TEST_IN_NAMESPACE"
	if os.Getenv(inside) == "" {
		unshare, ip := testenv.Program(t, "unshare", "util-linux"), testenv.Program(t, "ip", "iproute2")
		if out, err := exec.Command(unshare, "-rn", ip, "link", "add", "type", "veth").CombinedOutput(); err != nil {
			t.Skipf("cannot make a network namespace: %v: %s", err, out)
		}
		const script = `set -e; ip=$1; shift
			for n in 1 2 3 4; do
				$ip link add d$n up type veth peer p$n; $ip link set p$n up; $ip address add 10.$n.0.1/24 dev d$n
			done
			$ip route add 10.1.0.0/24 dev d1 table 101
			$ip route add default via 10.2.0.254 table 1002
			$ip route add default nexthop via 10.3.0.254 nexthop via 10.4.0.254
			exec "$@"`
		again := exec.Command(unshare, "-rn", "sh", "-c", script, "sh", ip, os.Args[0], "-test.run=^"+t.Name()+"$")
		again.Env = append(os.Environ(), inside+"=1")
		if out, err := again.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		return
	}
	indexes, err := interfacesWithGateway()
	testenv.Must(t, err)
	for name, want := range map[string]bool{"d1": false, "d2": true, "d3": true, "d4": true} {
		netdev, err := net.InterfaceByName(name)
		testenv.Must(t, err)
		if slices.Contains(indexes, netdev.Index) != want {
			t.Errorf("%s has index %d, and those with a gateway are %v", name, netdev.Index, indexes)
		}
	}
	live := &tree{}
	if routes := parseIPv4Routes(live.text(ipv4RouteFile)); !slices.ContainsFunc(routes, func(r route) bool { return r.netdev == "d2" && r.to.String() == "10.2.0.0/24" }) {
		t.Errorf("the main table is %v", routes)
	}
	if subnets, bare := parseRouteTrie(live.text(routeTrieFile)); len(subnets) != 0 || bare != 1 {
		t.Errorf("the added tables have the routed subnets %v, and %d have only a gateway", subnets, bare)
	}
}
