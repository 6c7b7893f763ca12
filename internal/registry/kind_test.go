package registry

import (
	"errors"
	"runtime"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement/fault"
)

func TestAKindIsMadeOnceAndKeptOnlyWhileInUse(t *testing.T) {
	var kinds Kinds
	made := 0
	recall := func(encoded string, sockets int) Kind {
		kind, err := kinds.Recall([]byte(encoded), func() (Kind, error) {
			made++
			return KindOf("n1", machines.New(sockets, 1, 2))
		})
		testenv.Must(t, err)
		return kind
	}
	if first, other, again := recall("a", 1), recall("b", 2), recall("a", 1); first != again || first.digest == other.digest || made != 2 {
		t.Errorf("%d kinds were made for a, b and a: %v, %v and %v", made, first, other, again)
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		runtime.GC()
		left := 0
		for range kinds.byHash.Range {
			left++
		}
		if left == 0 {
			break
		}
		if time.Now().After(deadline) {
			t.Fatalf("%d kinds that no host has are still remembered", left)
		}
	}
}

func TestARefusedKindIsRefusedEachTime(t *testing.T) {
	var kinds Kinds
	for range 2 {
		if _, err := kinds.Recall(nil, func() (Kind, error) { return KindOf("n1", nil) }); !errors.Is(err, fault.Invalid) {
			t.Errorf("got %v", err)
		}
	}
}
