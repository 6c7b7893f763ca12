package server

import (
	"slices"
	"testing"
	"testing/synctest"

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
