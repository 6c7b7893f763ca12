package hwloc

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// number reads a whole number that is not negative. Base 0 takes a 0x prefix.
func number(digits string, base int) (int, bool) {
	value, err := strconv.ParseUint(digits, base, strconv.IntSize-1)
	return int(value), err == nil
}

// decimal reads a positive number, or returns 0. Old releases of hwloc wrote
// the decimal comma of the user's locale.
func decimal(digits string) float64 {
	value, err := strconv.ParseFloat(strings.ReplaceAll(digits, ",", "."), 64)
	if err != nil || math.IsNaN(value) || value < 0 || value > math.MaxInt32 {
		return 0
	}
	return value
}

func (p *parser) bitmap(object element, key string) cpuset.Set {
	set, err := cpuset.ParseMask([]byte(p.attribute(object, key)))
	switch {
	case errors.Is(err, fault.TooLarge):
		p.fail(fmt.Errorf("%s: %w; check that the file describes one real machine", key, err))
	case err != nil:
		p.malformed("in %s, %v", key, err)
	}
	return set
}
