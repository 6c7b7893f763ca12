package registry

import (
	"context"
	"maps"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// MaxReasonBytes bounds the reason for a drain, which every plan on that host carries.
const MaxReasonBytes = 1024

// Drain keeps a port, or all of a device's ports, out of new plans until Resume.
// by names the caller, if known.
func (reg *Registry) Drain(ctx context.Context, host, port, reason, by string) error {
	if len(reason) > MaxReasonBytes {
		return fault.TooLarge.Errorf("the reason is longer than the limit of %d bytes; shorten it", MaxReasonBytes)
	}
	reason = strings.Join(strings.Fields(reason), " ")
	if !utf8.ValidString(reason) || strings.ContainsFunc(reason, unicode.IsControl) {
		return fault.Invalid.Errorf("the reason %q is not plain text; write it in UTF-8 without control characters", reason)
	}
	// With a finer time, a list of hosts that were drained together would hold a topology for each.
	drain := topology.Drain{Reason: reason, By: by, At: reg.now().Truncate(time.Second)}
	return reg.changeDrains(ctx, host, func(record *Record) error {
		names, err := portsNamed(record, port)
		for _, name := range names {
			record.Drains[name] = drain
		}
		return err
	})
}

// Resume lifts the drain on a port, or on all of a device's ports. It is no error if there is none.
func (reg *Registry) Resume(ctx context.Context, host, port string) error {
	return reg.changeDrains(ctx, host, func(record *Record) error {
		before := len(record.Drains)
		maps.DeleteFunc(record.Drains, func(name string, _ topology.Drain) bool {
			return name == port || name[:max(0, strings.LastIndexByte(name, ':'))] == port
		})
		if len(record.Drains) < before {
			return nil
		}
		_, err := portsNamed(record, port)
		return err
	})
}

// changeDrains calls change with a copy of the host's record whose Drains it may edit.
func (reg *Registry) changeDrains(ctx context.Context, host string, change func(*Record) error) error {
	found, err := reg.records(ctx, []string{host})
	if err != nil {
		return err
	}
	// A host from the source is kept from now on, as its drains need a record.
	var supplied *Record
	if found[0].Digest == (Digest{}) {
		supplied = found[0]
		supplied.Digest = DigestOf(supplied.Topology)
	}
	_, err = reg.Store.Update(ctx, host, func(current *Record) (*Record, error) {
		if current == nil {
			current = supplied
		}
		if current == nil {
			return nil, reg.unknownHosts([]string{host})
		}
		next := *current
		next.Drains = map[string]topology.Drain{}
		maps.Copy(next.Drains, current.Drains)
		return &next, change(&next)
	})
	return err
}

// portsNamed returns the full names of the host's ports that a device or port name stands for.
func portsNamed(record *Record, name string) ([]string, error) {
	var matching []string
	for _, port := range record.Topology.Ports() {
		if port.Matches(name) {
			matching = append(matching, port.Name())
		}
	}
	if matching == nil {
		return nil, fault.NotFound.Errorf("%s has no device or port named %.64q; it has %s", record.Name, name, record.Topology.PortList())
	}
	return matching, nil
}

func withDrains(node *topology.Node, drains map[string]topology.Drain) *topology.Node {
	if len(drains) == 0 {
		return node
	}
	node = node.WithOwnCards()
	for _, port := range node.Ports() {
		if drain, ok := drains[port.Name()]; ok {
			port.Drain = &drain
		}
	}
	return node
}
