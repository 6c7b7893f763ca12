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
		turns := keyTurns{semaphore.NewWeighted(1), semaphore.NewWeighted(1)}
		testenv.Must(t, turns.take(t.Context(), true))
		arrivals := append(slices.Repeat([]bool{true}, 100), false)
		served := make(chan bool)
		for _, background := range arrivals {
			go func() {
				if turns.take(t.Context(), background) == nil {
					served <- background
				}
			}()
			synctest.Wait()
		}
		var order []bool
		for range arrivals {
			turns.lane.Release(1)
			order = append(order, <-served)
		}
		if place := slices.Index(order, false); place > 1 {
			t.Errorf("it waited for %d background exchanges; want at most 1", place)
		}
	})
}
