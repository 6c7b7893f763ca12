// Package wire converts between railyard's model and its protobuf messages.
//
// Encoding cannot fail. Decoding trusts nothing: what it returns is safe to
// index and to plan on, and anything else is an error with a kind from package fault.
package wire

import (
	"math"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// MaxMessageBytes bounds a request. It has room for a rankfile of a million ranks.
const MaxMessageBytes = 32 << 20

// decoder keeps the first error, so that a conversion reads as one expression.
type decoder struct {
	err error
	// sets lets equal CPU lists share one set, as they mostly did before they were sent.
	sets map[string]cpuset.Set
	// setBytes is roughly the memory that sets takes.
	setBytes int
}

// maxSetBytes stops a message of short lists such as "16383" from growing three hundredfold.
const maxSetBytes = 256 << 20

// decode runs one conversion.
func decode[M, T any](message M, convert func(*decoder, M) T) (T, error) {
	var d decoder
	value := convert(&d, message)
	if d.err != nil {
		var zero T
		return zero, d.err
	}
	return value, nil
}

func (d *decoder) check(err error) {
	if d.err == nil {
		d.err = err
	}
}

func (d *decoder) failf(format string, args ...any) {
	if d.err == nil {
		d.err = fault.Invalid.Errorf(format, args...)
	}
}

func (d *decoder) cpus(list string) cpuset.Set {
	set, seen := d.sets[list]
	if seen || list == "" || d.err != nil {
		return set
	}
	set, err := cpuset.Parse(list)
	d.check(err)
	if d.sets == nil {
		d.sets = map[string]cpuset.Set{}
	}
	d.sets[list] = set
	if d.setBytes += set.Bytes(); d.setBytes > maxSetBytes {
		d.check(fault.TooLarge.Errorf("the message's CPU lists need more than the limit of %d MiB; send fewer", maxSetBytes>>20))
	}
	return set
}

// at returns list[i], or fails if a message points outside it.
func at[T any](d *decoder, list []T, i int32, what string) T {
	if i < 0 || int(i) >= len(list) {
		d.failf("the message points to %s %d, but has %d", what, i, len(list))
		var zero T
		return zero
	}
	return list[i]
}

// each converts a list. An empty one becomes nil.
func each[A, B any](list []A, convert func(A) B) []B {
	if len(list) == 0 {
		return nil
	}
	converted := make([]B, len(list))
	for i, item := range list {
		converted[i] = convert(item)
	}
	return converted
}

// numbering gives things numbers from 0 as they are first seen, so that each is sent once.
type numbering[Key comparable] map[Key]int32

// of calls send for a key that is new.
func (n numbering[Key]) of(key Key, send func()) int32 {
	if _, seen := n[key]; !seen {
		n[key] = narrow(len(n))
		send()
	}
	return n[key]
}

// narrow saturates, so that a number past every limit does not wrap to a valid one.
func narrow(n int) int32 { return int32(min(max(n, math.MinInt32), math.MaxInt32)) }

func widen(n int32) int { return int(n) }

// unlessZero leaves out a value that the model holds as zero when it is unknown or not given.
func unlessZero[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

// measure takes a speed or a distance, which is 0 in the model when it is absent.
func (d *decoder) measure(value float64, field string) float64 {
	if !(value >= 0) || math.IsInf(value, 0) {
		d.failf("%s is %v; give a positive number, or leave it out if it is unknown", field, value)
	}
	return value
}

// EncodeTime leaves out the zero time, which stands for unknown.
func EncodeTime(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}

// DecodeTime is the reverse of EncodeTime.
func DecodeTime(m *timestamppb.Timestamp) (time.Time, error) { return decode(m, (*decoder).time) }

func (d *decoder) time(m *timestamppb.Timestamp) time.Time {
	if m == nil {
		return time.Time{}
	}
	if !m.IsValid() {
		d.failf("a time is out of range; give one in the years 1 to 9999, or leave it out")
	}
	return m.AsTime()
}

// EncodeDuration leaves out zero.
func EncodeDuration(duration time.Duration) *durationpb.Duration {
	if duration == 0 {
		return nil
	}
	return durationpb.New(duration)
}
