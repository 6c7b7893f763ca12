package sysfs_test

import (
	"fmt"
	"testing"

	"github.com/railyard-hpc/railyard/internal/discover/sysfs/sysfstest"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/topology"
)

func TestCoresAreInLogicalOrder(t *testing.T) {
	machine := withPorts(infiniBand("a"))
	node := machine.Node
	node.Cores = nil
	for _, cpu := range []int{0, 4, 2, 6, 1, 5, 3, 7} {
		node.Cores = append(node.Cores, cpuset.Of(cpu, cpu+8))
	}
	node.L3Caches = nil
	for i := 0; i < len(node.Cores); i += 2 {
		node.L3Caches = append(node.L3Caches, cpuset.Union(node.Cores[i:i+2]...))
	}
	node.Sockets = []cpuset.Set{cpuset.Union(node.Cores[:4]...), cpuset.Union(node.Cores[4:]...)}
	node.NUMA[0].CPUs, node.NUMA[1].CPUs, node.Allowed = node.Sockets[0], node.Sockets[1], node.CPUs()
	wantEqual(t, node, read(t, sysfstest.New(t, machine).Root).Node)
}

func TestMemoryOnlyNodes(t *testing.T) {
	tree := sysfstest.New(t, withPorts(infiniBand("a")))
	for id, row := range []string{"10 21 13 80 80", "21 10 23 80 80", "13 23 10 80 80", "80 80 80 10 80", "80 80 80 80 10"} {
		tree.Write(fmt.Sprintf("sys/devices/system/node/node%d/distance", id), row)
	}
	tree.Link("sys/devices/system/node/node3/access0/initiators/node1", "sys/devices/system/node/node1")
	node := read(t, tree.Root).Node
	wantEqual(t, "[{0 0-1 [0]} {1 2-3 [1]} {2 0-1 [0]} {3 2-3 [1]} {4  []}] [1 3]", fmt.Sprint(node.NUMA, node.Cards[0].NUMA))
}

func TestKernelWithoutNUMA(t *testing.T) {
	tree := sysfstest.New(t, withPorts(infiniBand("a")))
	tree.Remove("sys/devices/system/node")
	tree.Remove(function + "/numa_node")
	tree.Write(function+"/local_cpulist", "0-3")
	node := read(t, tree.Root).Node
	wantEqual(t, "[{0 0-3 [0 1]}] [0]", fmt.Sprint(node.NUMA, node.Cards[0].NUMA))
}

func BenchmarkRead256CPUs(b *testing.B) {
	root := largeTree(b)
	for b.Loop() {
		read(b, root)
	}
}

func largeTree(b *testing.B) string {
	node := &topology.Node{}
	for core := range 128 {
		node.Cores = append(node.Cores, cpuset.Of(core, core+128))
	}
	for first := 0; first < 128; first += 8 {
		node.L3Caches = append(node.L3Caches, cpuset.Union(node.Cores[first:first+8]...))
	}
	node.Sockets = []cpuset.Set{cpuset.Union(node.Cores[:64]...), cpuset.Union(node.Cores[64:]...)}
	node.NUMA = []topology.NUMANode{{ID: 0, CPUs: node.Sockets[0]}, {ID: 1, CPUs: node.Sockets[1]}}
	node.Latency = [][]int{{10, 32}, {32, 10}}
	return sysfstest.New(b, &topology.Machine{Node: node}).Root
}
