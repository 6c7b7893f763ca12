package server

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/railyard-hpc/railyard/internal/testenv"
)

func TestAKeyExchangeWaitsForNoCrowdOfBackgroundOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turns := connTurns{keys: semaphore.NewWeighted(1), backgroundKeys: semaphore.NewWeighted(1)}
		testenv.Must(t, turns.awaitKeyExchange(t.Context(), true))
		arrivals := append(slices.Repeat([]bool{true}, 100), false)
		served := make(chan bool)
		for _, background := range arrivals {
			go func() {
				if turns.awaitKeyExchange(t.Context(), background) == nil {
					served <- background
				}
			}()
			synctest.Wait()
		}
		var order []bool
		for range arrivals {
			turns.keys.Release(1)
			order = append(order, <-served)
		}
		if place := slices.Index(order, false); place > 1 {
			t.Errorf("it waited for %d background exchanges; want at most 1", place)
		}
	})
}

// The clock is synctest's, on which only the yields take time.
func TestBackgroundReadsKeepTheirPaceOnABusyServer(t *testing.T) {
	const reads = 1000
	for yieldTime, want := range map[time.Duration]int{0: reads, 99 * backgroundReadPace: reads / 100} {
		synctest.Test(t, func(t *testing.T) {
			turns := connTurns{yielding: make(chan struct{}, 1), passes: make(chan struct{})}
			yields := 0
			var readers sync.WaitGroup
			for range reads {
				readers.Go(func() {
					turns.giveWay(func() {
						yields++
						time.Sleep(yieldTime)
					})
				})
			}
			readers.Wait()
			if yields != want {
				t.Errorf("%d reads took %d yields of %v; want %d", reads, yields, yieldTime, want)
			}
		})
	}
}
