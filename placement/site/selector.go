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

// selector picks ports by the name of their device or by its PCI address.
type selector struct {
	device string
	// pci is a function's whole address, or a slot's up to and with the dot.
	pci string
	// number is zero for every port.
	number int
}

func (s selector) matches(port *topology.Port) bool {
	if s.number != 0 && s.number != port.Number {
		return false
	}
	if s.pci != "" {
		return strings.HasPrefix(port.PCI, s.pci)
	}
	return port.Device == s.device
}

func (s selector) String() string {
	text := cmp.Or(s.device, strings.TrimSuffix(s.pci, "."))
	if s.number != 0 {
		text += ":" + strconv.Itoa(s.number)
	}
	return text
}

// Select returns the ports that a list picks, which is written as a rule's ports are. Each of its parts must pick some.
func Select(list string, ports []topology.PortRef) ([]topology.PortRef, error) {
	parts := words(list)
	if parts == nil {
		return nil, fault.Invalid.Errorf("the list of ports is empty; name them, such as mlx5_0:1 or 0000:3b:00.0")
	}
	var r rule
	if mistakes := r.setPorts(list); mistakes != nil {
		return nil, fault.Invalid.Errorf("%w", mistakes[0])
	}
	for i, s := range r.ports {
		if !slices.ContainsFunc(ports, func(port topology.PortRef) bool { return s.matches(port.Port) }) {
			return nil, fault.NotFound.Errorf("no device or port named %.64q", parts[i])
		}
	}
	return lists.Where(ports, func(port topology.PortRef) bool { return r.selects(port.Port) }), nil
}

// The forms capture domain, bus:slot, function and port number, or device and port number.
var (
	pciForm = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(?:([0-9a-f]{4,8}):)?([0-9a-f]{2}:[0-9a-f]{2})(?:\.([0-7])(?::([1-9][0-9]{0,2}))?)?$`)
	})
	deviceForm = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(\w[\w.-]*)(?::([1-9][0-9]{0,2}))?$`)
	})
)

func parseSelector(text string) (selector, error) {
	if m := pciForm().FindStringSubmatch(strings.ToLower(text)); m != nil {
		return selector{pci: cmp.Or(m[1], "0000") + ":" + m[2] + "." + m[3], number: portNumber(m[4])}, nil
	}
	if m := deviceForm().FindStringSubmatch(text); m != nil {
		return selector{device: m[1], number: portNumber(m[2])}, nil
	}
	return selector{}, fmt.Errorf("%.60q names no port; write an exact name such as mlx5_0 or mlx5_0:1, a PCI address such as 0000:3b:00.0, or all", text)
}

// portNumber reads the digits that a form captured, which are none for every port.
func portNumber(digits string) int {
	number, _ := strconv.Atoi(digits)
	return number
}
