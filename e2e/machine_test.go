//go:build linux

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/internal/node/rank"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/placement/cpuset"
)

// twoCores returns the usable CPUs of this machine's first two cores.
func twoCores(t *testing.T) (cores []cpuset.Set) {
	usable, err := rank.Affinity()
	if err != nil {
		t.Fatal(err)
	}
	for len(cores) < 2 {
		if usable.IsEmpty() {
			testenv.Missing(t, "these tests need two cores")
		}
		list, _ := os.ReadFile(fmt.Sprintf("/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", usable.First()))
		siblings, _ := cpuset.Parse(string(list)) // without them, the CPU is a core
		core := cpuset.Union(siblings.Intersect(usable), cpuset.Of(usable.First()))
		cores, usable = append(cores, core), usable.Without(core)
	}
	return cores
}

// exportWithCards returns an hwloc export in which each of two cores is a socket
// with a dual-port card. Given real cores, ranks can be bound as planned.
func exportWithCards(cores []cpuset.Set) string {
	var xml strings.Builder
	open := func(kind string, index int, cpus cpuset.Set, nodes int) {
		fmt.Fprintf(&xml, "<object type=%q os_index=\"%d\" cpuset=%q nodeset=\"%#x\">\n", kind, index, hwlocMask(cpus), nodes)
	}
	xml.WriteString("<?xml version=\"1.0\"?>\n<topology version=\"2.0\">\n")
	open("Machine", 0, cpuset.Union(cores...), 3)
	for i, core := range cores {
		open("Package", i, core, 1<<i)
		open("NUMANode", i, core, 1<<i)
		xml.WriteString("</object>\n")
		open("Core", i, core, 1<<i)
		for cpu := range core.All() {
			open("PU", cpu, cpuset.Of(cpu), 1<<i)
			xml.WriteString("</object>\n")
		}
		fmt.Fprintf(&xml, `</object>
<object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[%[1]d0-%[1]d1]">
<object type="PCIDev" pci_busid="0000:%[1]d1:00.0" pci_type="0207 [15b3:1003] [15b3:0050] 00" pci_link_speed="7.876923">
<object type="OSDev" name="mlx4_%[1]d" osdev_type="3">
`, i)
		for port := 1; port <= 2; port++ {
			fmt.Fprintf(&xml, `<info name="Port%[1]dState" value="4"/><info name="Port%[1]dLID" value="0x%[2]d%[1]d"/>
<info name="Port%[1]dGID0" value="fe80:0000:0000:0000:0002:c903:000%[2]d:000%[1]d"/>
`, port, i)
		}
		xml.WriteString("</object></object></object></object>\n")
	}
	return xml.String() + "</object>\n</topology>\n"
}

func hwlocMask(cpus cpuset.Set) string {
	all := cpus.Slice()
	masks := make([]uint32, all[len(all)-1]/32+1)
	for _, cpu := range all {
		masks[len(masks)-1-cpu/32] |= 1 << (cpu % 32)
	}
	var parts []string
	for _, mask := range masks {
		parts = append(parts, fmt.Sprintf("0x%08x", mask))
	}
	return strings.Join(parts, ",")
}

// unbound corrects the CPUs of ranks that nobody binds: they get the whole machine, which may be more than node.xml has.
func (b *bench) unbound(reports []report) []report {
	all, err := rank.Affinity()
	b.must(err)
	for i := range reports {
		reports[i].CPUs = all.String()
	}
	return reports
}
