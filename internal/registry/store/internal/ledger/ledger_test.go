package ledger

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/railyard-hpc/railyard/internal/wire/stored"
)

func TestSurplusRestoresEveryBoundOldestFirst(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := Ledger{Retention: Retention{OwnerBytes: rapid.Int64Range(0, 20_000).Draw(t, "owner"), TotalBytes: rapid.Int64Range(0, 40_000).Draw(t, "total")}}
		listed := map[string]stored.Header{}
		for range rapid.IntRange(0, 40).Draw(t, "steps") {
			plan := stored.Header{
				ID: strconv.Itoa(rapid.IntRange(0, 30).Draw(t, "id")), Owner: rapid.SampledFrom([]string{"", "a", "b"}).Draw(t, "who"),
				KeptAt: time.Unix(rapid.Int64Range(0, 20).Draw(t, "at"), 0), Size: rapid.Int64Range(0, 3000).Draw(t, "size"),
			}
			l.Add(plan)
			listed[plan.ID] = plan
		}
		since := time.Unix(rapid.Int64Range(0, 5).Draw(t, "since"), 0)
		fits := func(plans map[string]stored.Header) bool {
			var total int64
			owned := map[string]int64{}
			for _, plan := range plans {
				total += cost(plan)
				owned[plan.Owner] += cost(plan)
				if plan.KeptAt.Before(since) || over(total, l.TotalBytes) || over(owned[plan.Owner], l.OwnerBytes) {
					return false
				}
			}
			return true
		}

		surplus, kept := l.Surplus(since), maps.Clone(listed)
		for _, id := range surplus {
			if fits(kept) {
				t.Fatalf("%s goes without need", id)
			}
			gone := kept[id]
			delete(kept, id)
			for _, plan := range kept {
				if plan.Owner == gone.Owner && plan.KeptAt.Before(gone.KeptAt) {
					t.Fatalf("%s goes before the older %s", id, plan.ID)
				}
			}
		}
		l.Remove(surplus...)
		if !fits(kept) || len(l.All()) != len(kept) || l.Surplus(since) != nil {
			t.Fatalf("without %v, %v are left", surplus, l.All())
		}
	})
}

func TestManyPlansLoadInAnyOrder(t *testing.T) {
	const plans = 5000
	l := Ledger{Retention: Retention{OwnerBytes: (plans - 3) * overhead}}
	for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(plans) {
		l.Add(stored.Header{ID: strconv.Itoa(i), KeptAt: time.Unix(int64(i), 0)})
	}
	if got := l.Surplus(time.Time{}); !slices.Equal(got, []string{"0", "1", "2"}) {
		t.Errorf("%v must go, want the oldest three", got)
	}
}
