package main

import (
	"math/rand/v2"
	"slices"
	"time"
)

func timed(work func() error) (time.Duration, error) {
	start := time.Now()
	err := work()
	return time.Since(start), err
}

// medians runs each work once a round, in a new order each time, so that a change in the machine's load hits all alike.
func medians(rounds int, works ...func() error) ([]time.Duration, error) {
	samples := make([][]time.Duration, len(works))
	for range rounds {
		for _, i := range rand.Perm(len(works)) {
			took, err := timed(works[i])
			if err != nil {
				return nil, err
			}
			samples[i] = append(samples[i], took)
		}
	}
	times := make([]time.Duration, len(works))
	for i := range samples {
		times[i] = slices.Sorted(slices.Values(samples[i]))[rounds/2]
	}
	return times, nil
}
