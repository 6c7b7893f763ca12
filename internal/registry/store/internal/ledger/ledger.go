// Package ledger accounts for a store's plans and leases, and says which of them must go.
package ledger

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/railyard-hpc/railyard/internal/wire/stored"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// Retention says which plans are kept. A field that is zero sets no bound.
type Retention struct {
	MaxAge time.Duration
	// OwnerBytes bounds one owner's plans, whose oldest go first.
	OwnerBytes int64
	// TotalBytes bounds all plans. The oldest of the owner who has the most go first.
	TotalBytes int64
}

// overhead is counted with each plan for its keys and header, so that their number is bounded too.
const overhead = 1 << 10

func cost(plan stored.Header) int64 { return plan.Size + overhead }

func over(bytes, bound int64) bool { return bound > 0 && bytes > bound }

// KeptSince returns the time before which plans have expired.
func (r Retention) KeptSince(now time.Time) time.Time {
	if r.MaxAge == 0 {
		return time.Time{}
	}
	return now.Add(-r.MaxAge)
}

// Encoded is a plan that is ready to be kept.
type Encoded struct {
	Header               stored.Header
	HeaderData, PlanData []byte
}

// Encode refuses a plan that there could never be room for.
func (r Retention) Encode(plan *placement.Plan, now time.Time) (Encoded, error) {
	data, err := stored.EncodePlan(plan)
	if err != nil {
		return Encoded{}, fmt.Errorf("cannot encode the plan: %w", err)
	}
	header := stored.Header{ID: plan.ID, Owner: plan.Owner, KeptAt: now.UTC(), Size: int64(len(data))}
	for _, bound := range []int64{r.OwnerBytes, r.TotalBytes} {
		if over(cost(header), bound) {
			return Encoded{}, fault.TooLarge.Errorf("the plan takes %d KiB, past the limit of %d KiB that the server keeps for a user; raise railyardd's --user-quota and --total-quota", cost(header)>>10, bound>>10)
		}
	}
	headerData, err := stored.EncodeHeader(header)
	return Encoded{header, headerData, data}, err
}

// Ledger lists the plans in a store, or likewise its ended leases. It is safe for concurrent use, and starts empty.
type Ledger struct {
	Retention
	mu       sync.Mutex
	plans    map[string]*stored.Header
	accounts map[string]*account
}

// account is one owner's plans.
type account struct {
	// plans is oldest first, unless shuffled. Sorting waits until it is needed, as a store loads in any order.
	plans    []*stored.Header
	shuffled bool
	bytes    int64
}

func byAge(a, b *stored.Header) int {
	return cmp.Or(a.KeptAt.Compare(b.KeptAt), cmp.Compare(a.ID, b.ID))
}

func (a *account) sorted() []*stored.Header {
	if a.shuffled {
		slices.SortFunc(a.plans, byAge)
		a.shuffled = false
	}
	return a.plans
}

// Load is Add for an encoded header.
func (l *Ledger) Load(id string, data []byte) error {
	header, err := stored.DecodeHeader(id, data)
	if err == nil {
		l.Add(header)
	}
	return err
}

// Add lists a plan, in place of any with its ID.
func (l *Ledger) Add(plan stored.Header) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.remove(plan.ID)
	if l.plans == nil {
		l.plans, l.accounts = map[string]*stored.Header{}, map[string]*account{}
	}
	a := l.accounts[plan.Owner]
	if a == nil {
		a = &account{}
		l.accounts[plan.Owner] = a
	}
	// Concurrent plans come a little out of order, which is put right at once.
	const nearby = 1024
	at := len(a.plans)
	if a.shuffled = a.shuffled || at > nearby && byAge(&plan, a.plans[at-nearby]) < 0; !a.shuffled {
		at, _ = slices.BinarySearchFunc(a.plans, &plan, byAge)
	}
	a.plans = slices.Insert(a.plans, at, &plan)
	a.bytes += cost(plan)
	l.plans[plan.ID] = &plan
}

// Remove strikes plans off. It is no error if one is not listed.
func (l *Ledger) Remove(ids ...string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, id := range ids {
		l.remove(id)
	}
}

func (l *Ledger) remove(id string) {
	plan := l.plans[id]
	if plan == nil {
		return
	}
	delete(l.plans, id)
	a := l.accounts[plan.Owner]
	a.bytes -= cost(*plan)
	// A removed plan is nearly always among the oldest, so it is cheaper to shift those before it than those after.
	at, _ := slices.BinarySearchFunc(a.sorted(), plan, byAge)
	copy(a.plans[1:], a.plans[:at])
	if a.plans = a.plans[1:]; len(a.plans) == 0 {
		delete(l.accounts, plan.Owner)
	}
}

// Has reports whether a plan is listed and has not expired.
func (l *Ledger) Has(id string, now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	plan := l.plans[id]
	return plan != nil && !plan.KeptAt.Before(l.KeptSince(now))
}

// All returns every listed plan, in order of ID.
func (l *Ledger) All() []stored.Header {
	l.mu.Lock()
	defer l.mu.Unlock()
	plans := make([]stored.Header, 0, len(l.plans))
	for _, id := range slices.Sorted(maps.Keys(l.plans)) {
		plans = append(plans, *l.plans[id])
	}
	return plans
}

// Surplus returns the IDs of the plans that must go. It leaves them listed until the store has deleted them.
func (l *Ledger) Surplus(keptSince time.Time) (ids []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	dropOldest := func(a *account) int64 {
		oldest := a.plans[0]
		ids = append(ids, oldest.ID)
		a.plans, a.bytes = a.plans[1:], a.bytes-cost(*oldest)
		return cost(*oldest)
	}
	var total int64
	left := make([]*account, 0, len(l.accounts))
	for _, listed := range l.accounts {
		a := &account{plans: listed.sorted(), bytes: listed.bytes}
		for len(a.plans) > 0 && (a.plans[0].KeptAt.Before(keptSince) || over(a.bytes, l.OwnerBytes)) {
			dropOldest(a)
		}
		left, total = append(left, a), total+a.bytes
	}
	for over(total, l.TotalBytes) {
		total -= dropOldest(slices.MaxFunc(left, byDropPriority))
	}
	return ids
}

// byDropPriority puts last the account that should give up a plan. An owner's only
// plan, which may have just been made, is spared while another owner has several.
func byDropPriority(a, b *account) int {
	several := cmp.Compare(min(len(a.plans), 2), min(len(b.plans), 2))
	switch {
	case several != 0 || len(a.plans) == 0:
		return several
	case len(a.plans) > 1 && a.bytes != b.bytes:
		return cmp.Compare(a.bytes, b.bytes)
	}
	return byAge(b.plans[0], a.plans[0])
}
