package site

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// selector picks ports. It is a device or a PCI function, either perhaps with a port's number, or a PCI
// slot: mlx5_0, mlx5_0:1, 0000:c1:00.0, 0000:c1:00.0:1 or 0000:c1:00.
type selector string

func (s selector) matches(port topology.PortRef) bool {
	owner := strings.TrimSuffix(string(s), ":"+strconv.Itoa(port.Number))
	return owner == port.Device || owner == port.PCI || strings.HasPrefix(port.PCI, string(s)+".")
}

// Select returns the ports that a list picks, which is written as a rule's ports are. Each of its parts must pick some.
func Select(list string, ports []topology.PortRef) ([]topology.PortRef, error) {
	selectors, err := parseList(list, parseSelector, "the list of ports is empty; name them, such as mlx5_0:1 or 0000:3b:00.0")
	if err != nil {
		first, _, _ := strings.Cut(err.Error(), "\n")
		return nil, fault.Invalid.Errorf("%s", first)
	}
	for _, s := range selectors {
		if !slices.ContainsFunc(ports, s.matches) {
			return nil, fault.NotFound.Errorf("no device or port named %.64q", s)
		}
	}
	return lists.Where(ports, (&rule{ports: selectors}).selects), nil
}

// selectorForm captures a PCI address's domain, which may be left out, and the rest of it.
var selectorForm = sync.OnceValue(func() *regexp.Regexp {
	const number = `(?::[1-9][0-9]{0,2})?`
	return regexp.MustCompile(`^(?i:([0-9a-f]{4,8}:)?([0-9a-f]{2}:[0-9a-f]{2}(?:\.[0-7]` + number + `)?))$|^\w[\w.-]*` + number + `$`)
})

func parseSelector(text string) (selector, error) {
	switch m := selectorForm().FindStringSubmatch(text); {
	case m == nil:
		return "", fmt.Errorf("%.60q names no port; write an exact name such as mlx5_0 or mlx5_0:1, a PCI address such as 0000:3b:00.0, or all", text)
	case m[2] != "":
		return selector(strings.ToLower(cmp.Or(m[1], "0000:") + m[2])), nil
	}
	return selector(text), nil
}
