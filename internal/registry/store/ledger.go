package store

import (
	"cmp"
	"slices"
	"time"
)

// Retention says which plans a store keeps. A field that is zero sets no bound.
// The bounds in bytes hold for the leases that have ended too, which are counted apart.
type Retention struct {
	MaxAge time.Duration
	// OwnerBytes bounds one owner's plans, whose oldest go first.
	OwnerBytes int64
	// TotalBytes bounds all plans. The oldest of the owner who has the most go first.
	TotalBytes int64
}

// keptSince returns the time before which plans have expired.
func (r Retention) keptSince() time.Time {
	if r.MaxAge == 0 {
		return time.Time{}
	}
	return time.Now().Add(-r.MaxAge)
}

func over(bytes, bound int64) bool { return bound > 0 && bytes > bound }

// header is what retention needs to know of a plan or an ended lease.
type header struct {
	key, owner string
	keptAt     time.Time
	// size is that of the encoded value.
	size int64
}

// overhead is counted with each value for its keys and header, so that their number is bounded too.
const overhead = 1 << 10

func (h *header) cost() int64 { return h.size + overhead }

func byAge(a, b *header) int { return cmp.Or(a.keptAt.Compare(b.keptAt), cmp.Compare(a.key, b.key)) }

// ledger lists the plans in a store, or likewise its ended leases, and says which must go. The zero value is empty.
type ledger struct {
	headers  map[string]*header
	accounts map[string]account
}

// account is what one owner has in a ledger.
type account struct {
	oldestFirst []*header
	bytes       int64
}

// apply lists a header, in place of any with its key, or strikes one off.
func (l *ledger) apply(e Entry) error {
	if l.headers == nil {
		l.headers, l.accounts = map[string]*header{}, map[string]account{}
	}
	if old := l.headers[e.Key]; old != nil {
		a := l.accounts[old.owner]
		// It is nearly always among the oldest, so it is cheaper to shift those before it than those after.
		at, _ := slices.BinarySearchFunc(a.oldestFirst, old, byAge)
		copy(a.oldestFirst[1:], a.oldestFirst[:at])
		if l.accounts[old.owner] = (account{a.oldestFirst[1:], a.bytes - old.cost()}); len(a.oldestFirst) == 1 {
			delete(l.accounts, old.owner)
		}
		delete(l.headers, e.Key)
	}
	if e.Deleted {
		return nil
	}
	h, err := decodeHeader(e.Key, e.Value)
	if err != nil {
		return err
	}
	a := l.accounts[h.owner]
	at, _ := slices.BinarySearchFunc(a.oldestFirst, h, byAge)
	l.headers[e.Key], l.accounts[h.owner] = h, account{slices.Insert(a.oldestFirst, at, h), a.bytes + h.cost()}
	return nil
}

// surplus returns the keys of what must go, for its age or to meet the bounds in bytes.
func (l *ledger) surplus(bounds Retention, keptSince time.Time) (keys []string) {
	dropOldest := func(a *account) int64 {
		oldest := a.oldestFirst[0]
		keys = append(keys, oldest.key)
		a.oldestFirst, a.bytes = a.oldestFirst[1:], a.bytes-oldest.cost()
		return oldest.cost()
	}
	var total int64
	left := make([]*account, 0, len(l.accounts))
	for _, a := range l.accounts {
		for len(a.oldestFirst) > 0 && (a.oldestFirst[0].keptAt.Before(keptSince) || over(a.bytes, bounds.OwnerBytes)) {
			dropOldest(&a)
		}
		left, total = append(left, &a), total+a.bytes
	}
	for over(total, bounds.TotalBytes) {
		total -= dropOldest(slices.MaxFunc(left, byDropPriority))
	}
	return keys
}

// byDropPriority puts last the account that should give up a plan. An owner's only
// plan, which may have just been made, is spared while another owner has several.
func byDropPriority(a, b *account) int {
	several := cmp.Compare(min(len(a.oldestFirst), 2), min(len(b.oldestFirst), 2))
	switch {
	case several != 0 || len(a.oldestFirst) == 0:
		return several
	case len(a.oldestFirst) > 1 && a.bytes != b.bytes:
		return cmp.Compare(a.bytes, b.bytes)
	}
	return byAge(b.oldestFirst[0], a.oldestFirst[0])
}
