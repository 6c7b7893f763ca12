package mapping_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

func targetsOf(lists ...string) mapping.Targets {
	return func(*topology.Node) (sets []cpuset.Set) {
		for _, list := range lists {
			sets = append(sets, cpus(list))
		}
		return sets
	}
}

// The machine has NUMA nodes 0-1 and 2-3 on one socket, and 4-5 and 6-7 on the other.
func TestMap(t *testing.T) {
	for name, c := range map[string]struct {
		job     job
		targets mapping.Targets
		want    string
	}{
		"two ranks go by core":         {job: job{np: 2}, want: "a:0 a:1"},
		"more go by NUMA node":         {job: job{np: 3}, want: "a:0-1 a:2-3 a:4-5"},
		"each host starts afresh":      {job: job{hosts: "a:3,b:2", mapBy: "node"}, want: "a:0-1 b:0-1 a:2-3 b:2-3 a:4-5"},
		"oversubscribed is unbound":    {job: job{hosts: "a:1", np: 2, mapBy: "core:oversubscribe"}, want: "a:0-7 a:0-7"},
		"PE sets the default size":     {job: job{mapBy: "socket:PE=3"}, want: "a:0-2 a:4-6"},
		"PE moves on to the next host": {job: job{hosts: "a,b", np: 3, mapBy: "slot:PE=4"}, want: "a:0-3 a:4-7 b:0-3"},
		"ppr sets the default size":    {job: job{mapBy: "ppr:1:numa"}, want: "a:0-1 a:2-3 a:4-5 a:6-7"},
		"cpu-set narrows the objects":  {job: job{cpuSet: "1,4-5", mapBy: "socket", np: 2}, want: "a:1 a:4-5"},
		"cpu-set narrows the slots":    {job: job{cpuSet: "1,4-5", mapBy: "core"}, want: "a:1 a:4 a:5"},
		"rankfile by position":         {job: job{hosts: "a,b", pins: "rank 1=a slot=1:1\nrank 0=+n1 slot=0:0,1:0"}, want: "b:0,4 a:5"},

		"rails in turn":             {job: job{np: 3, mapBy: "rail"}, targets: targetsOf("6-7", "0-1"), want: "a:6-7 a:0-1 a:6-7"},
		"full rails overflow":       {job: job{mapBy: "rail"}, targets: targetsOf("6-7", "0-1"), want: "a:6-7 a:0-1 a:6-7 a:0-1 a:4-5 a:2-3 a:4-5 a:2-3"},
		"rail, socket, then others": {job: job{np: 5, mapBy: "rail", bindTo: "core"}, targets: targetsOf("6-7"), want: "a:6 a:7 a:4 a:5 a:0"},
		"rails that share cores":    {job: job{np: 2, mapBy: "rail", bindTo: "core"}, targets: targetsOf("2-3", "2-3"), want: "a:2 a:3"},
		"rail outside the cpu-set":  {job: job{np: 1, mapBy: "rail", cpuSet: "0-5"}, targets: targetsOf("6-7"), want: "a:4-5"},
		"rail of unknown locality":  {job: job{np: 2, mapBy: "rail"}, targets: targetsOf("", "0-1"), want: "a:2-3 a:0-1"},
		"rail bound to a socket":    {job: job{np: 1, mapBy: "rail", bindTo: "socket"}, targets: targetsOf("6-7"), want: "a:4-7"},
		"no rails":                  {job: job{np: 3, mapBy: "rail"}, want: "a:0 a:1 a:2"},
		"overflow spares neighbour": {job: job{mapBy: "ppr:3:gpu", bindTo: "core"}, targets: targetsOf("0-1", "2-3"), want: "a:0 a:1 a:4 a:2 a:3 a:5"},
		"a rank for each GPU":       {job: job{hosts: "a:2,b:2", mapBy: "gpu:PE=3"}, targets: targetsOf("4-5", "0-1"), want: "a:4-6 a:0-2 b:4-6 b:0-2"},
	} {
		result, err := c.job.mapOn(t, c.targets, newNode(2, 2, 2, 1))
		if got := strings.Join(describe(result), " "); got != c.want {
			t.Errorf("%s: got %q (%v), want %q", name, got, err, c.want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct {
		job  job
		kind fault.Kind
		says string
	}{
		{job{np: 9}, fault.Unsatisfiable, "8 slots, one per core; use --np 8 or fewer"},
		{job{np: 1 << 40}, fault.TooLarge, "limit of 4194304"},
		{job{np: 20000, mapBy: "slot:oversubscribe"}, fault.TooLarge, "limit of 16384"},
		{job{hosts: "a:9", bindTo: "core"}, fault.Unsatisfiable, "core:overload-allowed"},
		{job{np: 3, mapBy: "ppr:1:socket"}, fault.Unsatisfiable, "holds 2 ranks"},
		{job{hosts: "a:1", mapBy: "ppr:1:socket"}, fault.Unsatisfiable, "--hosts a:2"},
		{job{mapBy: "core:PE=2"}, fault.Unsatisfiable, "slot:PE=2"},
		{job{mapBy: "slot:PE=9"}, fault.Unsatisfiable, "a lower PE"},
		{job{mapBy: "slot:PE=2", bindTo: "socket"}, fault.Invalid, "conflicts"},
		{job{mapBy: "gpu"}, fault.Unsatisfiable, "no GPUs"},
		{job{cpuSet: "8-9"}, fault.Unsatisfiable, "choose among 0-7"},
		{job{pins: "rank 1=a slot=0"}, fault.BadInput, "does not place rank 0"},
		{job{pins: "rank 0=b slot=0"}, fault.NotFound, "add it to --hosts"},
		{job{pins: "rank 0=a slot=1:4"}, fault.Unsatisfiable, "no core 4"},
		{job{pins: "rank 0=a slot=0", mapBy: "core"}, fault.Invalid, "already places"},
	} {
		if _, err := c.job.mapOn(t, nil, newNode(2, 2, 2, 1)); !errors.Is(err, c.kind) || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%+v: got %v, want %q with %q", c.job, err, c.kind, c.says)
		}
	}
}

func TestUnlikeHostsKeepTheirOwnLimits(t *testing.T) {
	big, inCgroup := newNode(2, 1, 2, 1), newNode(2, 1, 2, 1)
	inCgroup.Allowed = cpus("2-3")
	hosts := []mapping.Host{{Name: "a", CPUs: cpus("1,3")}, {Name: "b"}, {Name: "c", Slots: 1}, {Name: "d", CPUs: cpus("1,3")}}
	result := must(mapping.Map(t.Context(), mapping.Spec{MapBy: mapping.MapBy{Object: mapping.Socket}}, hosts, []*topology.Node{big, inCgroup, big, big}, nil))
	if got, want := strings.Join(describe(result), " "), "a:1 a:3 b:2-3 b:2-3 c:0-1 d:1 d:3"; got != want || len(result.Shapes) != 3 {
		t.Errorf("got %s in %d shapes, want %s in 3", got, len(result.Shapes), want)
	}
}

func TestOversubscriptionStopsAtMaxSlots(t *testing.T) {
	hosts := []mapping.Host{{Name: "a", Slots: 1, MaxSlots: 2}, {Name: "b", Slots: 1, MaxSlots: 4}}
	nodes := slices.Repeat([]*topology.Node{newNode(1, 1, 1, 1)}, 2)
	spec := mapping.Spec{Ranks: 6, MapBy: mapping.MapBy{Oversubscribe: true}}
	if got := strings.Join(describe(must(mapping.Map(t.Context(), spec, hosts, nodes, nil))), " "); got != "a:0 a:0 b:0 b:0 b:0 b:0" {
		t.Errorf("got %s", got)
	}
	spec.Ranks++
	if _, err := mapping.Map(t.Context(), spec, hosts, nodes, nil); !errors.Is(err, fault.Unsatisfiable) {
		t.Errorf("a rank past max_slots: got %v", err)
	}
}

func TestMemoryOnlyNUMANodesGetNoRanks(t *testing.T) {
	node := newNode(2, 1, 2, 1)
	node.NUMA = append(node.NUMA, topology.NUMANode{ID: 2, CPUs: node.NUMA[0].CPUs}, topology.NUMANode{ID: 255})
	if got := describe(must(job{mapBy: "ppr:1:numa", bindTo: "numa"}.mapOn(t, nil, node))); !slices.Equal(got, []string{"a:0-1", "a:2-3"}) {
		t.Errorf("got %v", got)
	}
}

func TestEveryMapIsWhole(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		small := func(least, most int) int { return rapid.IntRange(least, most).Draw(r, "n") }
		oneOf := func(words string) mapping.Object {
			return mapping.Object(rapid.SampledFrom(strings.Split(words, ",")).Draw(r, "object"))
		}
		spec := mapping.Spec{
			Ranks: small(0, 20),
			MapBy: mapping.MapBy{
				Object: oneOf(",slot,node,socket,numa,l3cache,core,hwthread,rail,gpu"), PerObject: max(0, small(-4, 2)),
				CoresPerRank: max(0, small(-4, 3)), Span: small(0, 3) == 3, Oversubscribe: small(0, 1) == 1,
			},
			BindTo: mapping.BindTo{Object: oneOf(",,core,none,socket,numa,l3cache,hwthread"), OverloadAllowed: small(0, 3) == 3},
		}
		var hosts []mapping.Host
		var nodes []*topology.Node
		for i := range small(1, 4) {
			hosts = append(hosts, mapping.Host{Name: fmt.Sprint("n", i), Slots: small(0, 6), CPUs: cpuset.Range(small(0, 1), small(1, 30))})
			nodes = append(nodes, newNode(small(1, 2), small(1, 2), small(2, 3), small(1, 2)))
		}
		result, err := mapping.Map(t.Context(), spec, hosts, nodes, targetsOf("0-1", "", "1-3"))
		if err != nil {
			if !errors.Is(err, fault.Unsatisfiable) && !errors.Is(err, fault.Invalid) {
				r.Fatal(err)
			}
			return
		}
		for rank, where := range describe(result) {
			if strings.Count(where, ":") != 1 {
				r.Fatalf("rank %d is at %q", rank, where)
			}
		}
		for _, shape := range result.Shapes {
			checkShape(r, result.Spec, shape)
		}
	})
}

func checkShape(r *rapid.T, spec mapping.Spec, shape mapping.Shape) {
	exclusive := !spec.BindTo.OverloadAllowed && (spec.BindTo.Object == mapping.HWThread || spec.BindTo.Object == mapping.Core && spec.MapBy.Object != mapping.HWThread)
	var used cpuset.Set
	for local, b := range shape.Bindings {
		if b.CPUs.IsEmpty() || !shape.CPUs.Covers(b.CPUs) || exclusive && used.Intersects(b.CPUs) {
			r.Fatalf("local rank %d has CPUs %s of %s, with %s in use", local, b.CPUs, shape.CPUs, used)
		}
		used = cpuset.Union(used, b.CPUs)
	}
}

func largeJob() ([]mapping.Host, []*topology.Node) {
	return must(mapping.ParseHosts("n[1-20000]")), slices.Repeat([]*topology.Node{newNode(4, 1, 12, 1)}, 20000)
}

func TestLikeHostsShareOneShape(t *testing.T) {
	hosts, nodes := largeJob()
	result := must(mapping.Map(t.Context(), mapping.Spec{MapBy: mapping.MapBy{Object: mapping.Node}}, hosts, nodes, nil))
	want := mapping.Ranks{{First: 19999, Count: 48, Stride: 20000}}
	if last := result.Hosts[19999].Ranks; result.Spec.Ranks != 960000 || len(result.Shapes) != 1 || !slices.Equal(last, want) {
		t.Errorf("got %d ranks in %d shapes, with %v on the last host", result.Spec.Ranks, len(result.Shapes), last)
	}
}

func TestMapStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	hosts, nodes := largeJob()
	if _, err := mapping.Map(ctx, mapping.Spec{}, hosts, nodes, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func BenchmarkMap960000Ranks(b *testing.B) {
	hosts, nodes := largeJob()
	for b.Loop() {
		must(mapping.Map(b.Context(), mapping.Spec{}, hosts, nodes, nil))
	}
}

func TestUnequalObjectsSetTheDefaultSize(t *testing.T) {
	result, err := job{mapBy: "socket", bindTo: "core", cpuSet: "0-4"}.mapOn(t, nil, newNode(2, 2, 2, 1))
	if got := strings.Join(describe(result), " "); got != "a:0 a:4 a:1" {
		t.Errorf("got %q (%v), want the three ranks that fit", got, err)
	}
}

func TestARefusalNamesTheCgroup(t *testing.T) {
	node := newNode(2, 2, 2, 1)
	node.Allowed = cpus("0")
	if _, err := (job{np: 2}).mapOn(t, nil, node); err == nil || !strings.Contains(err.Error(), "cgroup allows (CPUs 0 of 0-7)") {
		t.Errorf("got %v, want the cgroup named", err)
	}
}
