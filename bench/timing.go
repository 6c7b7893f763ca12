package main

import (
	"math/rand/v2"
	"slices"
	"time"
)

func timed(work func()) time.Duration {
	start := time.Now()
	work()
	return time.Since(start)
}

// medians runs each work once a round, in a new order each time, so that a change in the machine's load hits all alike.
func medians(rounds int, works ...func()) (times []time.Duration) {
	samples := make([][]time.Duration, len(works))
	for range rounds {
		for _, i := range rand.Perm(len(works)) {
			samples[i] = append(samples[i], timed(works[i]))
		}
	}
	for _, took := range samples {
		times = append(times, slices.Sorted(slices.Values(took))[rounds/2])
	}
	return times
}
