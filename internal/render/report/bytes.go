package report

import (
	"math"
	"strconv"
)

// Bytes is an amount of memory or traffic. It is a float because a driver's parameters can ask for more than 64 bits hold.
type Bytes float64

// The binary units.
const (
	KiB Bytes = 1 << (10 * (iota + 1))
	MiB
	GiB
)

func (b Bytes) String() string {
	units := []string{"bytes", "KiB", "MiB", "GiB", "TiB"}
	for b >= KiB && len(units) > 1 {
		b, units = b/KiB, units[1:]
	}
	return strconv.FormatFloat(math.Round(float64(b)*10)/10, 'f', -1, 64) + " " + units[0]
}
