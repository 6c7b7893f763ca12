package ompilog

import (
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// binding is a line of --report-bindings. It means nothing without the node,
// as its numbers are hwloc's logical ones. The zero value is an unbound rank.
type binding struct {
	// list is like "socket 1[core 12[hwt 0-1]], socket 1[core 13[hwt 0]]".
	list string
	// picture is like "[../..][BB/B.]", or like "[. .][B B]" with one mark for a whole core.
	picture string
	// threads is the HT part of "SK1:CR12:HT24-25", which a rank prints when srun bound it.
	threads string
}

// bindingPattern matches the three. Open MPI cuts a long list short in the middle of a word.
// It is compiled late, as railyard starts once for each task.
var bindingPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^bound to (?:\S*:HT([\d,-]+)|` +
		`((?:socket \d+\[core \d+\[hwt [\d,-]+\]\](?:, )?)*)(?:(?:[^:]*: )?(\[[][./B ]*\]))?)`)
})

// parseBinding reads what follows "MCW rank N ". It returns nil if that tells no binding.
func parseBinding(text string) *binding {
	var b binding
	if m := bindingPattern().FindStringSubmatch(text); m != nil {
		b = binding{threads: m[1], list: m[2], picture: m[3]}
	}
	if b.unbound() && !strings.HasPrefix(strings.TrimPrefix(text, "is "), "not bound") {
		return nil
	}
	return &b
}

func (b binding) unbound() bool { return b == binding{} }

// on returns the CPUs of a bound rank, or none if the binding does not fit the node.
func (b binding) on(node *topology.Node) cpuset.Set {
	if b.threads != "" {
		return numbered(b.threads, node)
	}
	// The picture comes first because Open MPI cuts a long list short.
	if cpus := pictured(b.picture, node); !cpus.IsEmpty() {
		return cpus
	}
	return listed(b.list, node)
}

func pictured(picture string, node *topology.Node) cpuset.Set {
	sockets := strings.Split(strings.TrimSuffix(strings.TrimPrefix(picture, "["), "]"), "][")
	if len(sockets) != len(node.Sockets) {
		return cpuset.Set{}
	}
	var cpus []int
	cores := node.Cores
	for s, socket := range sockets {
		for marks := range strings.FieldsFuncSeq(socket, func(r rune) bool { return r == '/' || r == ' ' }) {
			if len(cores) == 0 || !cores[0].Intersects(node.Sockets[s]) {
				return cpuset.Set{}
			}
			core := cores[0]
			if cores = cores[1:]; !strings.Contains(marks, "B") {
				continue
			}
			for thread, cpu := range core.Slice() {
				if marks[min(thread, len(marks)-1)] == 'B' {
					cpus = append(cpus, cpu)
				}
			}
		}
	}
	if len(cores) > 0 {
		return cpuset.Set{}
	}
	return cpuset.Of(cpus...)
}

func listed(list string, node *topology.Node) cpuset.Set {
	var cpus []int
	for item := range strings.SplitSeq(strings.TrimSuffix(list, ", "), ", ") {
		var socket, core uint
		var rest string
		if _, err := fmt.Sscanf(item, "socket %d[core %d[hwt %s", &socket, &core, &rest); err != nil {
			return cpuset.Set{}
		}
		threads, err := cpuset.Parse(strings.TrimRight(rest, "]"))
		if err != nil || socket >= uint(len(node.Sockets)) || core >= uint(len(node.Cores)) || !node.Cores[core].Intersects(node.Sockets[socket]) {
			return cpuset.Set{}
		}
		for thread, cpu := range node.Cores[core].Slice() {
			if threads.Has(thread) {
				cpus = append(cpus, cpu)
			}
		}
	}
	return cpuset.Of(cpus...)
}

func numbered(list string, node *topology.Node) cpuset.Set {
	threads, err := cpuset.Parse(list)
	var cpus []int
	for thread, cpu := range node.Threads() {
		if threads.Has(thread) {
			cpus = append(cpus, cpu)
		}
	}
	if err != nil || len(cpus) < threads.Len() {
		return cpuset.Set{}
	}
	return cpuset.Of(cpus...)
}
