package cabling_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/internal/diagnose/cabling"
	"github.com/railyard-hpc/railyard/internal/discover/ibdiag"
	"github.com/railyard-hpc/railyard/internal/discover/ibdiag/ibdiagtest"
	"github.com/railyard-hpc/railyard/internal/render/picture"
	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement/topology"
)

func check(t testing.TB, dump string, known ...topology.Host) *cabling.Report {
	cables, err := ibdiag.Parse([]byte(dump))
	if err != nil {
		t.Fatal(err)
	}
	return cabling.Check(ibdiag.Fabrics(ibdiag.Dump{Name: "ib", Cables: cables}), known)
}

func summary(found *cabling.Report) (all []string) {
	for _, f := range found.Findings {
		all = append(all, string(f.ID)+" "+f.Host)
	}
	return all
}

// netOf takes a word for each host, with a letter for the leaf of each rail: - for no cable, and a name before a colon.
// Leaves a to m are on one fabric and n to z on another. A leaf's capital is a slow link to it.
func netOf(hosts string) *ibdiagtest.Net {
	var net ibdiagtest.Net
	seen := map[string]bool{}
	for h, word := range strings.Fields(hosts) {
		name, leaves, named := strings.Cut(word, ":")
		if !named {
			name, leaves = fmt.Sprint("n", h+1), word
		}
		for rail, letter := range strings.Split(leaves, "") {
			leaf := strings.ToLower(letter)
			if leaf == "-" {
				continue
			}
			net.Plug(fmt.Sprint(name, " mlx5_", rail), leaf, map[bool]string{true: "4xNDR", false: "2xNDR"}[leaf == letter])
			if !seen[leaf] {
				seen[leaf] = true
				net.Trunk(leaf, map[bool]string{true: "spine1", false: "spine2"}[leaf < "n"], "4xNDR")
			}
		}
	}
	return &net
}

func TestFindings(t *testing.T) {
	for name, c := range map[string]struct{ hosts, want, fix string }{
		"a swap":                          {"ab ab ba ab", "miscabled n3", "Swap the cables in b port 4 and a port 4."},
		"three in a ring":                 {"abc abc abc abc abc bca", "miscabled n6", "Move the cables of mlx5_0 to a port 7, mlx5_2 to c port 7 and mlx5_1 to b port 7."},
		"two rails on each leaf":          {"aabb aabb abab aabb", "miscabled n3", ""},
		"a swap between hosts":            {"abc abc abc abc bbc aac", "miscabled n5,miscabled n6", "Swap the cables in b port 6 and a port 7."},
		"a swap between planes":           {"an an an na", "miscabled n4", ""},
		"a swap and a lost rail":          {"abcd abcd abcd bac-", "miscabled n4,missing-rail n4", ""},
		"a port on the other plane":       {"an an an aa", "other-fabric n4", "Move the cable from a port 6 to a leaf of ib#2."},
		"a port on a strange fabric":      {"ab ab ab an", "other-fabric n4", ""},
		"a lost rail":                     {"ab ab ab a-", "missing-rail n4", ""},
		"a slow link":                     {"ab aB ab", "slow-link n2", ""},
		"a slow link on a part of a leaf": {"ab ab ab cd cD", "slow-link n5", ""},
		"a swap among hosts with names":   {"ash:ab elm:ab oak:ba fir:ab yew:ab box:ab", "miscabled oak", ""},
		"a swap among mixed names":        {"x2:cd y2:cd z2:cd w2:cd x1:ab y1:ab z1:ba w1:ab x3:ef y3:ef z3:ef w3:ef x4:gh y4:gh z4:gh w4:gh x5:ij y5:ij z5:ij w5:ij", "miscabled z1", ""},
		"a swap beside other kinds":       {"ab ab ab ab ab ba oss1:ba oss2:ba", "miscabled n6", ""},

		"servers with the same device names":  {"ab ab ab ab ab ab oss1:ab oss2:ba", "", ""},
		"servers on the storage fabric alone": {"an an an an an an oss1:nn", "", ""},
		"a server with fewer ports":           {"abc abc abc abc abc mds1:ab", "", ""},
		"a spare port":                        {"abc abc abc abc aac", "", ""},
		"half one way":                        {"ab ab ab ba ba ba", "", ""},
		"too few to tell":                     {"ab ab ba", "", ""},
		"racks that each have their own way":  {"ab ab ab dc dc dc", "", ""},
		"one port each":                       {"a a -a b b -b n", "", ""},
		"login nodes":                         {"ab ab ab ab login1:A login2:b", "", ""},
		"older hosts on a leaf of their own":  {"ab ab ab ab C C", "", ""},
		"two clusters":                        {"ab ab ab ab no", "", ""},
		"hosts that were never given a name":  {"ab ab ab ab ab ab ubuntu:ab ubuntu:ba", "", ""},
		"an adapter that was never given one": {"ab ab ab a- localhost:-b", "", ""},
	} {
		found := check(t, netOf(c.hosts).Dump())
		if got := strings.Join(summary(found), ","); got != c.want || c.fix != "" && found.Findings[0].Fix != c.fix {
			t.Errorf("%s: got %+v, want %s %s", name, found.Findings, c.want, c.fix)
		}
		if want := strings.Contains(c.want, "miscabled") || strings.Contains(c.want, "other-fabric"); found.HasWrongCable() != want {
			t.Errorf("%s: a cable is wrong: got %v", name, !want)
		}
	}
}

func TestSlowLinksBetweenSwitches(t *testing.T) {
	var net ibdiagtest.Net
	for _, leaf := range []string{"a", "b", "c", "d"} {
		net.Trunk(leaf, "spine", "4xHDR")
		net.Trunk(leaf, "spine", map[bool]string{true: "2xHDR", false: "4xHDR"}[leaf == "b"])
	}
	net.Trunk("older", "spine", "4xEDR")
	net.Trunk("older", "spine", "4xEDR")
	net.Trunk("lone and older", "spine", "4xEDR")
	net.Trunk("lone and narrow", "spine", "2xHDR")
	var got []string
	for _, f := range check(t, net.Ports()).Findings {
		got = append(got, f.Detail)
	}
	if want := []string{
		"The link from spine port 4 to b port 2 runs at 2xHDR, where like links run at 4xHDR.",
		"The link from spine port 12 to lone and narrow port 1 runs at 2xHDR, where like links run at 4xHDR.",
	}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestARailIsASlot(t *testing.T) {
	// n4 is cabled like the others, and numbers its devices the other way round. n5 hides a swap in that way.
	var net ibdiagtest.Net
	var hosts []topology.Host
	net.Trunk("a", "b", "4xNDR")
	for h, c := range []struct{ devices, leaves string }{{"01", "ab"}, {"01", "ab"}, {"01", "ab"}, {"10", "ab"}, {"10", "ba"}} {
		host := topology.Host{Name: fmt.Sprint("n", h+1), Topology: machines.New(1, 1, 2)}
		for slot := range 2 {
			port := &machines.AddCard(host.Topology, 0, 1, machines.Gen4x16).Ports[0]
			port.Device = "mlx5_" + c.devices[slot:slot+1]
			host.Addresses = append(host.Addresses, topology.Address{Port: port.Name(), GUID: net.Plug(host.Name+" "+port.Device, c.leaves[slot:slot+1], "4xNDR")})
		}
		hosts = append(hosts, host)
	}
	copied := topology.Host{Name: "n6", Topology: hosts[4].Topology, Addresses: hosts[4].Addresses}
	byName, bySlot := summary(check(t, net.Dump())), summary(check(t, net.Dump(), append(hosts, copied)...))
	if got := fmt.Sprint(byName, bySlot); got != "[miscabled n4] [miscabled n5]" {
		t.Errorf("got %s", got)
	}
}

func TestADumpsShortNamesAreThoseOfKnownHosts(t *testing.T) {
	cables, err := ibdiag.Parse([]byte(netOf("ab ab ba ab").Dump()))
	testenv.Must(t, err)
	hosts := []topology.Host{{Name: "N3.example.org", Topology: machines.New(1, 1, 2)}}
	found := cabling.FaultsOf(hosts, ibdiag.Fabrics(ibdiag.Dump{Name: "ib", Cables: cables}))
	if len(found) != 1 || found[0].ID != cabling.Miscabled || found[0].Host != hosts[0].Name {
		t.Errorf("got %+v, want the swap on %s", found, hosts[0].Name)
	}
}

// randomNet cables hosts to the leaves that leafOf names, under one spine. Hosts name their devices in either way.
func randomNet(r *rand.Rand, hosts, rails int, leafOf func(host, rail int) int) string {
	var net ibdiagtest.Net
	seen := map[int]bool{}
	for h := range hosts {
		format, first := "n%d mlx5_%d", r.IntN(2)
		if first == 1 {
			format = "n%d HCA-%d"
		}
		for rail := range rails {
			leaf := leafOf(h, rail)
			net.Plug(fmt.Sprintf(format, h, first+rail), fmt.Sprint("leaf", leaf), "4xNDR")
			if !seen[leaf] {
				seen[leaf] = true
				net.Trunk(fmt.Sprint("leaf", leaf), fmt.Sprint("spine", leaf/200), "4xNDR")
			}
		}
	}
	return []func() string{net.Dump, net.Ports}[r.IntN(2)]()
}

func TestEverySwapIsFoundAndNoOther(t *testing.T) {
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 0))
		rails, perLeaf := 2+r.IntN(7), 8+r.IntN(25)
		hosts, swaps := perLeaf*(1+r.IntN(5)), map[int][]int{}
		var want []string
		for _, h := range r.Perm(hosts)[:r.IntN(hosts/10+1)] {
			swaps[h], want = r.Perm(rails)[:2], append(want, fmt.Sprint("miscabled n", h))
		}
		got := summary(check(t, randomNet(r, hosts, rails, func(h, rail int) int {
			if at := slices.Index(swaps[h], rail); at >= 0 {
				rail = swaps[h][1-at]
			}
			return h/perLeaf*rails + rail
		})))
		if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			t.Errorf("seed %d, %d hosts of %d rails: got %s, want %s", seed, hosts, rails, got, want)
		}
	}
}

func TestAFabricThatIsNotCabledByRailHasNoSwaps(t *testing.T) {
	for seed := range uint64(100) {
		r := rand.New(rand.NewPCG(seed, 0))
		rails, perLeaf, hosts := 2+r.IntN(7), 12+r.IntN(25), 24+r.IntN(60)
		leaves, order := rails+1+r.IntN(8), []int(nil)
		for name, leafOf := range map[string]func(h, rail int) int{
			"filled in turn": func(h, rail int) int { return (h*rails + rail) / perLeaf },
			"at random":      func(int, int) int { return r.IntN(leaves) },
			"in any order": func(h, rail int) int {
				if rail == 0 {
					order = r.Perm(rails)
				}
				return h/perLeaf*rails + order[rail]
			},
		} {
			if found := check(t, randomNet(rand.New(rand.NewPCG(seed, 1)), hosts, rails, leafOf)); len(found.Findings) > 0 {
				t.Errorf("seed %d, %d hosts of %d rails %s: got %s", seed, hosts, rails, name, found.Findings)
			}
		}
	}
}

func TestSlurmTopology(t *testing.T) {
	for hosts, want := range map[string]string{
		"abc abc bac ab- def def": "leaves1 Nodes=n[1-4]|leaves2 Nodes=n[5-6]|fabric1 Switches=leaves[1-2]",
		"a a n":                   "leaves1 Nodes=n[1-2]|leaves2 Nodes=n3",
		"a an -n":                 "leaves1 Nodes=n1|leaves2 Nodes=n[2-3]|fabric1 Switches=leaves[1-2]",
		"a b n o cp":              "leaves1 Nodes=n1|leaves2 Nodes=n2|leaves3 Nodes=n3|leaves4 Nodes=n4|leaves5 Nodes=n5|spines1 Switches=leaves[1-2]|spines2 Switches=leaves[3-4]|fabric1 Switches=leaves5,spines[1-2]",
	} {
		var text strings.Builder
		testenv.Must(t, check(t, netOf(hosts).Dump()).WriteSlurm(&text))
		if got := strings.Join(strings.Split(strings.TrimSpace(text.String()), "\nSwitchName=")[1:], "|"); got != want {
			t.Errorf("%s: got %s", hosts, got)
		}
	}
}

func largeDump(hosts int) string {
	return randomNet(rand.New(rand.NewPCG(1, 1)), hosts, 8, func(h, rail int) int { return h/32*8 + rail ^ min(h%50, 1) })
}

func TestWorkGrowsWithTheDump(t *testing.T) {
	allocated := func(hosts int) uint64 {
		dump := largeDump(hosts)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		check(t, dump)
		runtime.ReadMemStats(&after)
		return after.TotalAlloc - before.TotalAlloc
	}
	if small, large := allocated(500), allocated(5000); large > 15*small {
		t.Errorf("4,000 ports allocate %d bytes, and 40,000 %d", small, large)
	}
}

func BenchmarkFortyThousandPorts(b *testing.B) {
	dump := largeDump(5000)
	for b.Loop() {
		check(b, dump)
	}
}

func FuzzDump(f *testing.F) {
	f.Add(netOf("abc abc bac ab- an aB").Dump())
	f.Add(netOf("ab ab ab ba").Ports())
	f.Fuzz(func(t *testing.T, dump string) {
		cables, err := ibdiag.Parse([]byte(dump))
		if err != nil {
			if strings.Contains(err.Error(), "\n") {
				t.Errorf("the message has several lines: %q", err)
			}
			return
		}
		found := cabling.Check(ibdiag.Fabrics(ibdiag.Dump{Name: "ib", Cables: cables}), nil)
		testenv.Must(t, found.Print(report.NewPage(io.Discard)))
		testenv.Must(t, picture.Cabling(io.Discard, found))
		if err := found.WriteSlurm(io.Discard); (err != nil) != (len(found.Builds) == 0) {
			t.Errorf("%d builds, and %v", len(found.Builds), err)
		}
	})
}
