package rank

import (
	"testing"

	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement/cpuset"
)

// BenchmarkDecide is the second of 64 tasks that go round the sockets of a node with eight cards.
func BenchmarkDecide(b *testing.B) {
	node := machines.New(2, 4, 16)
	for numa := range 8 {
		machines.AddCard(node, numa, 1, 200)
	}
	r := Request{Identity: Identity{Size: 128, Local: 1, LocalSize: 64, Job: "job"}, Host: "n1", Node: node, CPUs: cpuset.Of(64), Configured: environment("")}
	for b.Loop() {
		b.StopTimer()
		r.LedgerDir = b.TempDir()
		b.StartTimer()
		if _, err := Decide(b.Context(), r); err != nil {
			b.Fatal(err)
		}
	}
}
