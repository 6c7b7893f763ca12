package fabric_test

import (
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/placement/fabric"
)

func TestTheFabricsOwnAnswers(t *testing.T) {
	// proven has a + for each port that is proven.
	for name, c := range map[string]struct{ cluster, fabrics, proven string }{
		"one manager":                            {"m1,g1 m1,g1|m1,g1 m1,g1", "aa|aa", "++|++"},
		"two planes that look alike":             {"m1,g1 m1,g2|m1,g1 m1,g2", "ab|ab", "++|++"},
		"with equal LIDs":                        {"m1,g1,l2 m1,g2,l2|m1,g1,l3 m1,g2,l3", "ab|ab", "++|++"},
		"and a swapped host":                     {"m1,g1,l2 m1,g2,l2|m1,g1,l3 m1,g2,l4|m1,g2,l3 m1,g1,l4", "ab|ab|BA", "++|++|++"},
		"and a host without answers":             {"m1,g1,l2 m1,g2,l2|m1,g1,l3 m1,g2,l3|m1,l4 m1,l4", "ab|ab|ab", "++|++|--"},
		"a host without answers goes by rail":    {"m1,g1 m1,g2|m1,g1 m1,g2|m1 m1", "ab|ab|ab", "++|++|--"},
		"unless the managers' LIDs tell":         {"m1,g1 m7,g2|m1,g1 m7,g2|m7 m1", "ab|ab|BA", "++|++|--"},
		"a failover that one host has not seen":  {"m7,g2 m7,g2|m7,g2 m7,g2|m1,g1 m1,g1", "aa|aa|aa", "++|++|--"},
		"a failover on one of two planes":        {"m7,g3 m1,g2|m7,g3 m1,g2|m1,g1 m1,g2", "ab|ab|ab", "++|++|-+"},
		"a failover that one port has not seen":  {"m7,g1 m1,g1", "aa", "++"},
		"a port whose old manager is silent":     {"m1,g1 m1,g1|m7,g2 m1|m7,g2 m7,g2|m7,g2 m7,g2", "aa|aB|aa|aa", "--|+-|++|++"},
		"two managers and the same LID twice":    {"m1,g1,l2|m1,g2,l2", "a|b", "+|+"},
		"one dump, even over repeated LIDs":      {"fa,l2 fa,l3|fa,l2 fa,l4", "aa|aa", "++|++"},
		"a dump outlasts a failover":             {"fa,g1 fa,g1|fa,g2 fa,g2", "aa|aa", "++|++"},
		"two dumps":                              {"fa|fb", "a|b", "+|+"},
		"a port that the dump lacks":             {"fa p0", "aa", "+-"},
		"no common partition":                    {"g1,k8001 g1,k8002|g1,k8001 g1,k8002", "ab|ab", "++|++"},
		"two tenants":                            {"g1,k8001|g1,k8002", "a|b", "+|+"},
		"a further partition":                    {"g1,kffff+8001 g1,kffff", "aa", "++"},
		"a common partition that is not a first": {"g1,k8001+ffff g1,kffff", "aa", "-+"},
		"a name cannot join two managers":        {"g1,=x g2,=x|g1,=x g2,=x", "ab|ab", "++|++"},
	} {
		m, hosts := survey(c.cluster)
		var proven []string
		for _, h := range hosts {
			marks := ""
			for _, port := range m.Of(h.Topology) {
				marks += map[bool]string{true: "+", false: "-"}[port.Proven()]
			}
			proven = append(proven, marks)
		}
		if got, marks := letters(m, hosts), strings.Join(proven, "|"); got != c.fabrics || marks != c.proven {
			t.Errorf("%s: got %s %s, want %s %s", name, got, marks, c.fabrics, c.proven)
		}
	}
}

func TestAnswersAreQuoted(t *testing.T) {
	for ports, want := range map[string]string{
		"g1 g1":             "together: both have the subnet manager 0002:c903:0000:0001",
		"fa fa":             "together: both are in the dump a",
		"g1,l2 g2,l2":       "has 0002:c903:0000:0002, and one host sees both at once",
		"fa fb":             "in b, and no cable joins the two",
		"g1,k8001 g1,k8002": "has the partition keys 8001 and",
	} {
		m, hosts := survey(ports)
		relation, evidence := fabric.Between(m.Of(hosts[0].Topology)[0], m.Of(hosts[0].Topology)[1])
		if got := string(relation) + ": " + evidence; !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q in it", ports, got, want)
		}
	}
}
