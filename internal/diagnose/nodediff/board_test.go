package nodediff

import (
	"fmt"
	"slices"
	"testing"

	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement/topology"
)

func TestBoardsAreCompared(t *testing.T) {
	const gib = 1 << 30
	node := machines.New(2, 1, 4)
	var hosts []topology.Host
	add := func(count int, bios string, memory ...uint64) {
		for range count {
			hosts = append(hosts, topology.Host{Name: fmt.Sprint("n", len(hosts)+1), Topology: node, Board: topology.Board{BIOS: bios, Memory: memory}})
		}
	}
	add(1, "")
	add(2, "2.3", 128*gib, 128*gib)
	add(1, "2.3", 128*gib-gib/10, 128*gib+gib/10)
	add(1, "2.1", 128*gib, 128*gib)
	add(1, "2.3", 128*gib, 112*gib)
	add(2, "2.3", 512*gib, 512*gib)
	var got []string
	for _, odd := range Oddities(Group(hosts, nil)) {
		got = append(got, fmt.Sprint(odd.Odd.Names(), odd.Usual.Names(), odd.Differences))
	}
	want := []string{
		"[n5] [n1 n2 n3 n4] [{bios  the BIOS is 2.1, not 2.3}]",
		"[n6] [n1 n2 n3 n4] [{memory  the NUMA nodes have 128+112 GiB of memory, not 128+128}]",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestHostsThatLostEveryCardAreNoModel(t *testing.T) {
	whole, bare := machines.New(2, 1, 4), machines.New(2, 1, 4)
	for i := range 4 {
		machines.AddCard(whole, i%2, 1, machines.Gen3x8)
	}
	odd := Oddities(Group([]topology.Host{{Topology: whole}, {Topology: whole}, {Topology: whole}, {Topology: bare}, {Topology: bare}}, nil))
	if len(odd) != 1 || len(odd[0].Differences) != 4 {
		t.Errorf("got %v, want four missing cards", odd)
	}
}
