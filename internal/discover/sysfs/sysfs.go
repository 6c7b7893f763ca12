// Package sysfs reads a Linux machine from its /sys and /proc, live or saved.
//
// root is "/" for this machine. Under any other root, links are followed as if
// it were /, and never lead out of it. Nothing here needs privileges.
package sysfs

import (
	"path"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Read returns the machine under root, validated. Having no RDMA device is no error.
func Read(root string) (*topology.Machine, error) {
	t, err := openTree(root)
	if err != nil {
		return nil, err
	}
	defer t.close()
	return t.machine(root)
}

func (t *tree) machine(root string) (*topology.Machine, error) {
	inventory := topology.Inventory{Hostname: t.text("proc/sys/kernel/hostname")}
	if err := t.readCPUs(&inventory); err != nil {
		return nil, err
	}
	inventory.Devices = t.rdmaDevices()
	t.scanBus(&inventory)

	noCPUs := inventory.CPUs.IsEmpty()
	if noCPUs && len(inventory.Devices) == 0 {
		return nil, fault.BadInput.Errorf("%s has no CPUs under %s; name the folder that holds sys, or make one on the node with 'railyard capture DIR'", root, cpuDir)
	}
	if noCPUs {
		// A copy of the RDMA devices alone. Like hwloc, assume the one CPU that any machine has.
		inventory.CPUs, inventory.NUMA = cpuset.Of(0), nil
	}
	nodesHidden := noCPUs || len(inventory.NUMA) == 0 && slices.ContainsFunc(inventory.Devices, func(d topology.RDMADevice) bool {
		return !cpuset.Of(0).Covers(d.Nodes) || !d.CPUs.IsEmpty() && !d.CPUs.Covers(inventory.CPUs)
	})
	inventory.Allowed = inventory.CPUs
	if t.live() {
		if allowed := t.cgroupCPUs(); allowed.Intersects(inventory.CPUs) {
			inventory.Allowed = allowed
		}
	}
	machine, err := inventory.Assemble()
	// A copy without the NUMA nodes gets one made-up node, and no card is known to be local to that.
	if err == nil && nodesHidden {
		for i := range machine.Node.Cards {
			machine.Node.Cards[i].NUMA = nil
		}
	}
	return machine, err
}

const (
	cgroupFile = "proc/self/cgroup"
	cgroupDir  = "sys/fs/cgroup"
)

// cgroupCPUs returns what this process's cpuset allows; nothing if it has none.
// Its affinity is not the answer, since a launcher has already narrowed that.
func (t *tree) cgroupCPUs() cpuset.Set {
	var mount, file, group string
	for line := range strings.Lines(t.text(cgroupFile)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		switch {
		case len(fields) < 3:
		case slices.Contains(strings.Split(fields[1], ","), "cpuset"):
			mount, file, group = cgroupDir+"/"+fields[1], "cpuset.effective_cpus", fields[2]
		case fields[1] == "" && mount == "":
			mount, file, group = cgroupDir, "cpuset.cpus.effective", fields[2]
		}
	}
	// The controller may be enabled only higher up, and a container may have its own group mounted as the top.
	for group = path.Join("/", group); mount != ""; group = path.Dir(group) {
		if cpus := t.set(path.Join(mount, group, file), ""); !cpus.IsEmpty() || group == "/" {
			return cpus
		}
	}
	return cpuset.Set{}
}
