package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/railyard-hpc/railyard/internal/auth/caller"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/site"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// maxReasonBytes bounds the reason for a drain, which every plan on that host carries.
const maxReasonBytes = 1024

// Drain keeps ports out of new plans until Resume. ports is a list as in the site file.
func (reg *Registry) Drain(ctx context.Context, host, ports, reason string) error {
	if len(reason) > maxReasonBytes {
		return fault.TooLarge.Errorf("the reason is longer than the limit of %d bytes; shorten it", maxReasonBytes)
	}
	reason = strings.Join(strings.Fields(reason), " ")
	if !utf8.ValidString(reason) || strings.ContainsFunc(reason, unicode.IsControl) {
		return fault.Invalid.Errorf("the reason %q is not plain text; write it in UTF-8 without control characters", reason)
	}
	// Whole seconds, so that hosts drained by one command get equal drains and still share one topology in node lists.
	drain := topology.Drain{Reason: reason, By: caller.From(ctx).Name, At: reg.now().Truncate(time.Second)}
	return reg.changeDrains(ctx, host, ports, func(record *Record, picked []topology.PortID) {
		// An earlier drain of the same port may be under another name.
		maps.DeleteFunc(record.Drains, func(id topology.PortID, _ topology.Drain) bool {
			now := portsNow(record.Topology, id)
			return len(now) == 1 && slices.Contains(picked, now[0])
		})
		for _, id := range picked {
			record.Drains[id] = drain
		}
	})
}

// Resume lifts the drains on ports. It is no error if they have none.
func (reg *Registry) Resume(ctx context.Context, host, ports string) error {
	return reg.changeDrains(ctx, host, ports, func(record *Record, picked []topology.PortID) {
		maps.DeleteFunc(record.Drains, func(id topology.PortID, _ topology.Drain) bool {
			return slices.ContainsFunc(portsNow(record.Topology, id), func(now topology.PortID) bool { return slices.Contains(picked, now) })
		})
	})
}

// changeDrains calls change with a copy of the host's record whose Drains it may edit, and the ports that a list picks.
func (reg *Registry) changeDrains(ctx context.Context, host, ports string, change func(*Record, []topology.PortID)) error {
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
	_, err = reg.Store.Update(ctx, found[0].Name, func(current *Record) (*Record, error) {
		if current == nil {
			current = supplied
		}
		if current == nil {
			return nil, reg.unknownHosts([]string{host})
		}
		picked, err := pickPorts(current, ports)
		if err != nil {
			return nil, err
		}
		next := *current
		next.Drains = map[topology.PortID]topology.Drain{}
		maps.Copy(next.Drains, current.Drains)
		change(&next, picked)
		return &next, nil
	})
	return err
}

// pickPorts picks among the host's ports, and the absent ones that are drained or known to have vanished.
func pickPorts(record *Record, list string) ([]topology.PortID, error) {
	ports := record.Topology.Ports()
	present, absent := len(ports), map[*topology.Port]topology.PortID{}
	var absentNames []string
	remembered := slices.Collect(maps.Keys(record.Drains))
	for _, problem := range record.Problems {
		remembered = append(remembered, problem.Port)
	}
	for _, id := range remembered {
		if len(record.Topology.PortsAt(id)) > 0 {
			continue
		}
		port := &topology.Port{PCI: id.PCI, Device: id.Device, Number: id.Number}
		// A name that has passed to another card means that card.
		if id.PCI != "" && slices.ContainsFunc(ports[:present], func(p topology.PortRef) bool { return p.Device == id.Device && p.PCI != id.PCI }) {
			port.Device = ""
		}
		ports, absent[port] = append(ports, topology.PortRef{Port: port}), id
		absentNames = append(absentNames, ", the absent "+strings.TrimSuffix(id.Name()+" at "+id.PCI, " at "))
	}
	picked, err := site.Select(list, ports)
	if errors.Is(err, fault.NotFound) {
		slices.Sort(absentNames)
		return nil, fmt.Errorf("%s has %w; it has %s%s", record.Name, err, record.Topology.PortList(), strings.Join(slices.Compact(absentNames), ""))
	}
	ids := make([]topology.PortID, len(picked))
	for i, port := range picked {
		ids[i] = cmp.Or(absent[port.Port], port.ID())
	}
	return ids, err
}

// portsNow returns the ports that a drain is on, under their present names, or id itself while its card is absent.
func portsNow(node *topology.Node, id topology.PortID) (ids []topology.PortID) {
	for _, port := range node.PortsAt(id) {
		ids = append(ids, port.ID())
	}
	if ids == nil {
		return []topology.PortID{id}
	}
	return ids
}

// tiedToSlots gives each drain that has only a name, as all in a store of format 1 do, the PCI address that has that name in node.
func tiedToSlots(drains map[topology.PortID]topology.Drain, node *topology.Node) map[topology.PortID]topology.Drain {
	tied := maps.Clone(drains)
	for id, drain := range drains {
		if id.PCI == "" {
			delete(tied, id)
			tied[portsNow(node, id)[0]] = drain
		}
	}
	return tied
}

func withDrains(node *topology.Node, drains map[topology.PortID]topology.Drain) *topology.Node {
	if len(drains) == 0 {
		return node
	}
	node = node.WithOwnCards()
	for id, drain := range drains {
		for _, port := range node.PortsAt(id) {
			if port.Drain == nil || drain.At.After(port.Drain.At) {
				port.Drain = &drain
			}
		}
	}
	return node
}
