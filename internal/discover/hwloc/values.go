package hwloc

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// number reads a whole number that is not negative. Base 0 takes a 0x prefix.
func number(digits []byte, base int) (int, bool) {
	if digits = bytes.TrimSpace(digits); len(digits) == 0 {
		return 0, false
	}
	value, err := strconv.ParseUint(string(digits), base, strconv.IntSize-1)
	return int(value), err == nil
}

// decimal reads a positive number, or returns 0. Old releases of hwloc wrote
// the decimal comma of the user's locale.
func decimal(digits []byte) float64 {
	if bytes.IndexByte(digits, ',') >= 0 {
		digits = bytes.ReplaceAll(digits, []byte(","), []byte("."))
	}
	if digits = bytes.TrimSpace(digits); len(digits) == 0 {
		return 0
	}
	value, err := strconv.ParseFloat(string(digits), 64)
	if err != nil || math.IsNaN(value) || value < 0 || value > math.MaxInt32 {
		return 0
	}
	return value
}

func (p *parser) bitmap(object element, key string) cpuset.Set {
	set, err := cpuset.ParseMask(p.attribute(object, key))
	switch {
	case errors.Is(err, fault.TooLarge):
		p.fail(fmt.Errorf("%s: %w; check that the file describes one real machine", key, err))
	case err != nil:
		p.malformed("in %s, %v", key, err)
	}
	return set
}
