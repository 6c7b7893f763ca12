// Package registrytest supplies machines and plans to the tests of the service.
package registrytest

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/railyard-hpc/railyard/internal/discover/hwloc"
	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// The example machines.
const (
	DualRail        = "four-socket-dual-rail.xml"
	UnknownLocality = "four-socket-unknown-locality.xml"
	EightRail       = "eight-rail-gpu.xml"
)

// XML returns an example machine's export.
func XML(t testing.TB, example string) []byte {
	t.Helper()
	data, err := os.ReadFile(testenv.Example(example))
	testenv.Must(t, err)
	return data
}

// Machine returns an example machine that the caller may change.
func Machine(t testing.TB, example string) *topology.Machine {
	t.Helper()
	machine, err := hwloc.Parse(XML(t, example))
	testenv.Must(t, err)
	return machine
}

// Record returns a record of a host with that topology.
func Record(name string, node *topology.Node) *registry.Record {
	return &registry.Record{Name: name, Topology: node, Digest: registry.DigestOf(node)}
}

// Job returns a job with one rank on each socket of four-socket hosts, bound to a core.
func Job(t testing.TB, hosts string) placement.Job {
	t.Helper()
	list, err := mapping.ParseHosts(hosts)
	testenv.Must(t, err)
	return placement.Job{Hosts: list, Mapping: mapping.Spec{
		MapBy:  mapping.MapBy{Object: mapping.Socket, PerObject: 1},
		BindTo: mapping.BindTo{Object: mapping.Core},
	}}
}

// Plan plans a job on hosts that are all like an example machine.
func Plan(t testing.TB, example string, job placement.Job) *placement.Plan {
	t.Helper()
	machine := Machine(t, example)
	f := registry.Registry{Store: &registry.Memory{}, Source: func(string) (*topology.Machine, time.Time, error) { return machine, time.Time{}, nil }}
	plan, err := f.Plan(t.Context(), job)
	testenv.Must(t, err)
	return plan
}

// PortsInUse returns host/device:number for each port that some rank of the plan has.
func PortsInUse(plan *placement.Plan) map[string]bool {
	used := map[string]bool{}
	for rank := range plan.Ranks() {
		for _, port := range rank.Layout.PortNames(rank.Seat) {
			used[fmt.Sprintf("%s/%s", rank.Host, port)] = true
		}
	}
	return used
}

// SocketAddress returns an address for a new server. t.TempDir can be too long for a socket.
func SocketAddress(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "railyard")
	testenv.Must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	return "unix://" + filepath.Join(dir, "sock")
}

// Diff compares two values of the model, and takes an empty list for a nil one.
func Diff[T any](want, got T) string {
	return cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.IgnoreUnexported(placement.Plan{}), cmpopts.EquateComparable(netip.Prefix{}))
}
