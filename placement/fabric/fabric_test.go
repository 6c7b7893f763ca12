package fabric_test

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement/fabric"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// host reads a word for each port, made of parts joined by commas: p1 is a subnet prefix, m7 a
// manager's LID, l5 the port's LID, s2 a flat RoCE subnet, "routed" a routed port, =a a name,
// g3 a manager's GUID, fa a fabric in a dump, k8001+ffff partition keys.
func host(number int, ports string) topology.Host {
	h := topology.Host{Name: fmt.Sprint("n", number), Topology: machines.New(1, 1, 2)}
	for p, word := range strings.Fields(ports) {
		port := &machines.AddCard(h.Topology, 0, 1, machines.Gen4x16).Ports[0]
		for part := range strings.SplitSeq(word, ",") {
			n, _ := strconv.Atoi(part[1:])
			switch f := &port.Fabric; part[0] {
			case 'p':
				f.SubnetPrefix = fmt.Sprintf("fe80:0000:0000:%04x", n)
			case 'm':
				f.ManagerLID = uint32(n)
			case 'g':
				f.ManagerGUID = fmt.Sprintf("0002:c903:0000:%04x", n)
			case 'f':
				f.Dump = part[1:]
			case 'k':
				f.Partitions = strings.ReplaceAll(part[1:], "+", ",")
			case 'l':
				h.Addresses = append(h.Addresses, topology.Address{Port: port.Name(), LID: uint32(n), GUID: fmt.Sprint(number, p)})
			case 's':
				*f = topology.Fabric{Network: topology.RoCE, IPSubnet: netip.PrefixFrom(netip.AddrFrom4([4]byte{10, byte(n)}), 16)}
			case 'r':
				*f = topology.Fabric{Network: topology.RoCE, Routed: true}
			case '=':
				f.Name = part[1:]
			case 'd':
				port.State = topology.Down
			}
		}
	}
	return h
}

// survey takes hosts with | between them.
func survey(cluster string) (*fabric.Map, []topology.Host) {
	var hosts []topology.Host
	for ports := range strings.SplitSeq(cluster, "|") {
		hosts = append(hosts, host(len(hosts)+1, ports))
	}
	topology.MarkRepeatedLIDs(hosts)
	return fabric.Survey(hosts), hosts
}

// letters writes a letter for each port's fabric, or - for none. A miscabled port's is a capital.
func letters(m *fabric.Map, hosts []topology.Host) string {
	letterOf, text := map[topology.Fabric]rune{}, ""
	for _, h := range hosts {
		for _, port := range m.Of(h.Topology) {
			f, ok := port.On, port.HasFabric()
			if ok && letterOf[f] == 0 {
				letterOf[f] = 'a' + rune(len(letterOf))
			}
			letter := map[bool]string{true: string(letterOf[f]), false: "-"}[ok]
			for _, odd := range m.Miscabled {
				if odd == port {
					letter = strings.ToUpper(letter)
				}
			}
			text += letter
		}
		text += "|"
	}
	return strings.TrimSuffix(text, "|")
}

func TestWhichPortsShareAFabric(t *testing.T) {
	for name, c := range map[string]struct{ cluster, want string }{
		"prefixes":                         {"p1 p2 | p1 p2", "ab|ab"},
		"two managers on one host":         {"m1 m7 | m1 m7", "ab|ab"},
		"a manager that has moved":         {"m1 m1 | m7 m7", "aa|aa"},
		"one of two has moved":             {"m1 m7 | m1 m9 | m3 m7", "ab|ab|ab"},
		"and a host has lost the other":    {"m1 m7 | down m9", "ab|-b"},
		"an export beside two managers":    {"m1 m7 | p0 p0", "ab|ab"},
		"one LID twice on a host":          {"m1,l5 m1,l5 | m1,l6 m1,l7", "ab|ab"},
		"one LID on two hosts' two rails":  {"m1,l5 m1,l6 | m1,l7 m1,l5", "ab|ab"},
		"one LID twice on one rail":        {"m1,l5 m1,l6 | m1,l5 m1,l7", "-a|-a"},
		"two pairs of rails":               {"l5 l5 l6 l6", "abcd"},
		"two rails against a third":        {"l1 l2 l3 | l4 l1 l5 | l6 l7 l2", "aba|aba|aba"},
		"LIDs under two managers":          {"m1,l5 m1,l6 m7,l5 | m1,l7 m1,l8 m7,l6", "aab|aab"},
		"LIDs under two names":             {"l5,=x l5,=y l6,=x l6,=y", "abab"},
		"flat RoCE subnets":                {"s1 s2 | s1 s2", "ab|ab"},
		"routed rails and a flat port":     {"routed routed s9 | routed routed s9", "aab|aab"},
		"one host has a gateway":           {"s1 s2 | routed routed", "ab|ab"},
		"a name for some ports":            {"m1,=x m1,=x m1 m1 | m1 m1 m1 m1", "aaaa|aaaa"},
		"names split a subnet":             {"m1,=x m1,=y | m1 m1", "ab|ab"},
		"and leave a port in doubt":        {"m1,=x m1,=y m1", "abc"},
		"a name joins routed subnets":      {"p1,=x p2,=x | p1,=x p2,=x", "aa|aa"},
		"and leaves":                       {"s1,=x s2,=x | s3,=x s4,=x | s1,=x s2,=x", "aa|aa|aa"},
		"but not what no router can join":  {"m1,=x m1,=x m7,=x", "aab"},
		"a name hides no wrong cable":      {"p1,=x p1,=x | p1,=x p1,=x | p1,=x p2,=x", "aa|aa|aB"},
		"nor between two hosts":            {"p1,=x p2,=x | p1,=x p1,=x", "aB|aA"},
		"a swap goes by the cables":        {"s1,=x s2,=y | s1,=x s2,=y | s2,=x s1,=y", "ab|ab|BA"},
		"also under the less common leaf":  {"s1 s2 | s1 s2 | s1 s2 | s3 s4 | s3 s4 | s4 s3", "ab|ab|ab|cd|cd|DC"},
		"a dead port is no wrong cable":    {"p1 p2 | down p2 | p1 down", "ab|-b|a-"},
		"dead ports still count the votes": {"p1 p2 p1 | p1 p2 down | p2 p1 p1", "aba|ab-|BAa"},
	} {
		if got := letters(survey(c.cluster)); got != c.want {
			t.Errorf("%s: %q gives %s; want %s", name, c.cluster, got, c.want)
		}
	}
}

func TestAnAnswerCarriesItsEvidence(t *testing.T) {
	for ports, want := range map[string]struct {
		relation fabric.Relation
		words    string
	}{
		"=x =x":     {fabric.Together, `both on "x"`},
		"=x m1":     {fabric.Unknown, "nothing proves"},
		"m1 m1":     {fabric.Unknown, "nothing proves"},
		"=x =y":     {fabric.Apart, `mlx5_0:1 on "x" and mlx5_1:1 on "y"`},
		"p1 p2":     {fabric.Apart, "prefix fe80:0000:0000:0001"},
		"m1 m7":     {fabric.Apart, "at LID 1 and mlx5_1:1 at LID 7"},
		"l5 l5":     {fabric.Apart, "same LID"},
		"routed s1": {fabric.Apart, "mlx5_1:1 has no route beyond 10.1.0.0/16"},
		"m1 s1":     {fabric.Apart, "is RoCE"},
	} {
		m, hosts := survey(ports)
		relation, evidence := fabric.Between(m.Of(hosts[0].Topology)[0], m.Of(hosts[0].Topology)[1])
		if relation != want.relation || !strings.Contains(evidence, want.words) {
			t.Errorf("%q are %s, as %s; want %+v", ports, relation, evidence, want)
		}
	}
}

func TestAQuietHostsLIDsProveNothing(t *testing.T) {
	hosts := []topology.Host{host(1, "l5"), host(2, "l5")}
	hosts[0].Stale = true
	if example := topology.MarkRepeatedLIDs(hosts); example != "" {
		t.Error(example)
	}
}
