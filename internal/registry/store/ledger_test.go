package store

import (
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func (l *ledger) add(t interface{ Fatal(...any) }, h header) {
	data, err := h.encode()
	if err := errors.Join(err, l.apply(put(PlanHeaders, h.key, data))); err != nil {
		t.Fatal(err)
	}
}

func TestSurplusRestoresEveryBoundOldestFirst(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l, bounds := ledger{}, Retention{OwnerBytes: rapid.Int64Range(0, 20_000).Draw(t, "owner"), TotalBytes: rapid.Int64Range(0, 40_000).Draw(t, "total")}
		listed := map[string]header{}
		for range rapid.IntRange(0, 40).Draw(t, "steps") {
			plan := header{
				key: strconv.Itoa(rapid.IntRange(0, 30).Draw(t, "id")), owner: rapid.SampledFrom([]string{"", "a", "b"}).Draw(t, "who"),
				keptAt: time.Unix(rapid.Int64Range(0, 20).Draw(t, "at"), 0), size: rapid.Int64Range(0, 3000).Draw(t, "size"),
			}
			l.add(t, plan)
			listed[plan.key] = plan
		}
		since := time.Unix(rapid.Int64Range(0, 5).Draw(t, "since"), 0)
		fits := func(plans map[string]header) bool {
			var total int64
			owned := map[string]int64{}
			for _, plan := range plans {
				total += plan.cost()
				owned[plan.owner] += plan.cost()
				if plan.keptAt.Before(since) || over(total, bounds.TotalBytes) || over(owned[plan.owner], bounds.OwnerBytes) {
					return false
				}
			}
			return true
		}

		surplus, kept := l.surplus(bounds, since), maps.Clone(listed)
		for _, id := range surplus {
			if fits(kept) {
				t.Fatalf("%s goes without need", id)
			}
			gone := kept[id]
			delete(kept, id)
			for _, plan := range kept {
				if plan.owner == gone.owner && plan.keptAt.Before(gone.keptAt) {
					t.Fatalf("%s goes before the older %s", id, plan.key)
				}
			}
		}
		for _, key := range surplus {
			_ = l.apply(deletion(PlanHeaders, key))
		}
		if !fits(kept) || len(l.headers) != len(kept) || l.surplus(bounds, since) != nil {
			t.Fatalf("without %v, %v are left", surplus, l.headers)
		}
	})
}

func TestManyPlansLoadInAnyOrder(t *testing.T) {
	const plans = 5000
	var l ledger
	for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(plans) {
		l.add(t, header{key: strconv.Itoa(i), keptAt: time.Unix(int64(i), 0)})
	}
	if got := l.surplus(Retention{OwnerBytes: (plans - 3) * overhead}, time.Time{}); !slices.Equal(got, []string{"0", "1", "2"}) {
		t.Errorf("%v must go, want the oldest three", got)
	}
}
