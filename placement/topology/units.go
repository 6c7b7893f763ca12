package topology

import (
	"math"
	"strconv"
)

// Speed is a bandwidth in Gb/s. The zero value is unknown and is never printed as a number.
type Speed float64

// UnknownSpeed is the speed of a link that nothing describes.
const UnknownSpeed Speed = 0

// Known reports whether s is a real speed.
func (s Speed) Known() bool { return s > 0 }

// LinkSpeed rounds a PCIe link's Gb/s to two decimals, so that every source gives the same value.
func LinkSpeed(gbps float64) Speed { return Speed(math.Round(gbps*100) / 100) }

// Narrower returns the lesser of two speeds, or the one that is known.
func (s Speed) Narrower(other Speed) Speed {
	if !s.Known() || other.Known() && other < s {
		return other
	}
	return s
}

// FarSlowerThan reports whether s is known to be at most a quarter of other, give or take rounding.
func (s Speed) FarSlowerThan(other Speed) bool { return s.Known() && 3.98*s < other }

func (s Speed) String() string {
	if !s.Known() {
		return "unknown"
	}
	return rounded(float64(s)) + " Gb/s"
}

// MarshalJSON writes Gb/s, or null when unknown.
func (s Speed) MarshalJSON() ([]byte, error) { return numberOrNull(float64(s)), nil }

// Distance is on the ACPI scale, where local is 10. The zero value is unknown:
// it must be tested with Known before it is compared, and is never printed as a number.
type Distance float64

// The distances assumed without a latency matrix, and the unknown one.
const (
	UnknownDistance Distance = 0
	SameNUMANode    Distance = 10
	SameSocket      Distance = 12
	OtherSocket     Distance = 21
)

// Known reports whether d is a real distance.
func (d Distance) Known() bool { return d > 0 }

// OrFarthest returns d for sorting: an unknown distance comes after every known one.
func (d Distance) OrFarthest() float64 {
	if !d.Known() {
		return math.Inf(1)
	}
	return float64(d)
}

func (d Distance) String() string {
	if !d.Known() {
		return "unknown"
	}
	return rounded(float64(d))
}

// MarshalJSON writes a number, or null when unknown.
func (d Distance) MarshalJSON() ([]byte, error) { return numberOrNull(float64(d)), nil }

func numberOrNull(value float64) []byte {
	if value <= 0 {
		return []byte("null")
	}
	return []byte(rounded(value))
}

// rounded keeps two decimals, or two digits of a small value, which must not print as 0.
func rounded(value float64) string {
	if value < 0.1 {
		return strconv.FormatFloat(value, 'g', 2, 64)
	}
	return strconv.FormatFloat(math.Round(value*100)/100, 'f', -1, 64)
}

// MinRemoteFactor is far below any real machine's, and keeps costs in a range that adds up exactly enough.
const MinRemoteFactor = 0.01

// ValidRemoteFactor reports whether a number can be the speed of a byte that crosses sockets, against a local one.
func ValidRemoteFactor(factor float64) bool { return factor >= MinRemoteFactor && factor <= 1 }
