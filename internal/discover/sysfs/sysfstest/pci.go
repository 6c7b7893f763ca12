package sysfstest

import (
	"cmp"
	"fmt"
	"math"
	"path"
	"slices"
	"strconv"

	"github.com/railyard-hpc/railyard/placement/topology"
)

// PCIe links, less their line code.
const (
	Gen3x8  topology.Speed = 63.02
	Gen4x2  topology.Speed = 31.51
	Gen4x8  topology.Speed = 126.03
	Gen4x16 topology.Speed = 252.06
	Gen5x16 topology.Speed = 504.12
)

// Slot is the place of one PCI function.
type Slot struct {
	topology.Attachment
	Link, CapableLink topology.Speed
}

// Slot returns a free slot on a root port of a socket.
func (tree *Tree) Slot(socket int, link topology.Speed) Slot {
	bus := tree.nextBus()
	at := topology.Attachment{PCI: tree.nextBus() + ":00.0", Bridges: []string{"pci" + bus, bus + ":01.0"}, NUMA: []int{socket}}
	return Slot{at, link, link}
}

// Below returns a free slot of the PCIe switch that is in another.
func (tree *Tree) Below(pcieSwitch Slot) Slot {
	slot := pcieSwitch
	slot.Bridges = append(slices.Clone(pcieSwitch.Bridges), pcieSwitch.PCI, tree.nextBus()+":00.0")
	slot.PCI = tree.nextBus() + ":00.0"
	return slot
}

// Function returns another function of the same slot.
func (s Slot) Function(number int) Slot {
	s.PCI = s.PCI[:len(s.PCI)-1] + strconv.Itoa(number)
	return s
}

func (tree *Tree) nextBus() string {
	tree.buses++
	return fmt.Sprintf("0000:%02x", tree.buses)
}

// PCIIDs says what a PCI function is.
type PCIIDs struct{ Class, Vendor, Product, Subsystem uint16 }

// function is a PCI function that has been written, with what hwloc would list below it.
type function struct {
	Slot
	PCIIDs
	osDevices string
}

// AddFunction writes a PCI function, and returns its folder.
func (tree *Tree) AddFunction(at Slot, ids PCIIDs) string {
	dir := path.Join("sys/devices", path.Join(at.Bridges...), at.PCI)
	tree.functions[at.PCI] = cmp.Or(tree.functions[at.PCI], &function{Slot: at, PCIIDs: ids})
	tree.Link("sys/bus/pci/devices/"+at.PCI, dir)
	tree.Write(dir+"/class", fmt.Sprintf("0x%04x00", ids.Class))
	for file, id := range map[string]uint16{"vendor": ids.Vendor, "device": ids.Product, "subsystem_device": ids.Subsystem} {
		tree.Write(dir+"/"+file, fmt.Sprintf("0x%04x", id))
	}
	numa := -1
	if at.LocalityKnown() {
		numa = at.NUMA[0]
	}
	tree.Write(dir+"/numa_node", strconv.Itoa(numa))
	tree.Write(dir+"/local_cpulist", tree.node.CPUsBeside(at.Attachment).String())
	tree.writeLink(dir+"/current", at.Link)
	tree.writeLink(dir+"/max", at.CapableLink)
	return dir
}

// writeLink writes the PCIe link that comes nearest to that speed.
func (tree *Tree) writeLink(prefix string, speed topology.Speed) {
	if !speed.Known() {
		return
	}
	generations := []struct{ transfers, gbps float64 }{
		{2.5, 2}, {5, 4}, {8, 8 * 128.0 / 130}, {16, 16 * 128.0 / 130}, {32, 32 * 128.0 / 130}, {64, 64 * 242.0 / 256},
	}
	transfers, width, gap := 0.0, 0, math.Inf(1)
	for _, lanes := range []int{16, 8, 4, 2, 1} {
		for _, generation := range generations {
			if off := math.Abs(generation.gbps*float64(lanes) - float64(speed)); off < gap {
				transfers, width, gap = generation.transfers, lanes, off
			}
		}
	}
	tree.Write(prefix+"_link_speed", fmt.Sprintf("%.1f GT/s PCIe", transfers))
	tree.Write(prefix+"_link_width", strconv.Itoa(width))
}

// AddGPU adds the next GPU. Only AMD's can have several partitions.
func (tree *Tree) AddGPU(at Slot, vendor topology.GPUVendor, partitions int) {
	tree.writeGPU(at, vendor, tree.gpus)
	var bus int
	_, err := fmt.Sscanf(at.PCI, "0000:%x", &bus)
	tree.must(err)
	for part := range partitions {
		runtime := "nvml"
		if vendor == topology.AMD {
			runtime = "rsmi"
			tree.Write(fmt.Sprintf("sys/class/kfd/kfd/topology/nodes/%d/properties", len(tree.node.NUMA)+tree.gpus),
				fmt.Sprintf("simd_count 152\nlocation_id %d\ndomain 0", bus<<8|part))
		}
		tree.functions[at.PCI].osDevices += osDevice(fmt.Sprint(runtime, tree.gpus), osGPU, "")
		tree.gpus++
	}
}

func (tree *Tree) writeGPU(at Slot, vendor topology.GPUVendor, index int) {
	vendors := map[topology.GPUVendor]uint16{topology.NVIDIA: 0x10de, topology.AMD: 0x1002, topology.Intel: 0x8086}
	dir := tree.AddFunction(at, PCIIDs{Class: 0x0302, Vendor: vendors[vendor], Product: 0x7408})
	tree.Write(fmt.Sprintf("%s/drm/renderD%d/dev", dir, 128+index), fmt.Sprintf("226:%d", 128+index))
}
