package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/railyard-hpc/railyard/placement/fault"
)

func numberedHosts(count int) []string {
	hosts := make([]string, count)
	for i := range hosts {
		hosts[i] = fmt.Sprint("n", i+1)
	}
	return hosts
}

func TestLikeFailuresAreReportedTogether(t *testing.T) {
	result := forEachHost(numberedHosts(5), io.Discard, func(host string) error {
		if host == "n4" {
			return nil
		}
		return fault.Invalid.Errorf("no")
	})
	if got, want := result.err.Error(), "4 of 5 hosts failed:\n  n[1-3,5]: no"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if errors.Is(result.err, fault.Invalid) {
		t.Error("work that partly failed is no wrong call")
	}
}

func TestALostServerIsReportedOnceAndNotCalledAgain(t *testing.T) {
	var calls atomic.Int32
	result := forEachHost(numberedHosts(1000), io.Discard, func(string) error {
		calls.Add(1)
		return fault.Unavailable.Errorf("gone")
	})
	if len(result.Failed) != 1 || len(result.Done) != 0 || calls.Load() > callsAtOnce+1 {
		t.Errorf("%d calls gave %+v", calls.Load(), result)
	}
}

func TestTheProgressBarIsDrawnAndThenCleared(t *testing.T) {
	var screen strings.Builder
	forEachHost(numberedHosts(1), &screen, func(string) error { return nil })
	if screen.String() != "\r["+strings.Repeat("#", 40)+"] 1 of 1\r\x1b[K" {
		t.Errorf("drew %q", screen.String())
	}
}
