package textfile

import (
	"bytes"
	"errors"
	"runtime"
	"testing"

	"github.com/railyard-hpc/railyard/placement/fault"
)

func TestAStreamIsReadWholeUpToTheLimit(t *testing.T) {
	text := bytes.Repeat([]byte("0123456"), MaxBytes/7+1)
	for _, size := range []int{0, 1, MaxBytes} {
		if got, err := ReadAll(bytes.NewReader(text[:size])); err != nil || !bytes.Equal(got, text[:size]) {
			t.Errorf("of %d bytes, got %d and %v", size, len(got), err)
		}
	}
	if _, err := ReadAll(bytes.NewReader(text[:MaxBytes+1])); !errors.Is(err, fault.TooLarge) {
		t.Errorf("a byte past the limit gave %v", err)
	}
}

func TestEndlessInputCostsAFewTimesTheLimit(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := Read("/dev/zero")
	runtime.ReadMemStats(&after)
	if spent := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, fault.TooLarge) || spent > 3*MaxBytes {
		t.Errorf("got %v after %d MiB", err, spent>>20)
	}
}
