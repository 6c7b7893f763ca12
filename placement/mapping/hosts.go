package mapping

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/hostlist"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// ParseHosts reads the value of --hosts: names and Slurm ranges, each with an
// optional count of slots, such as n[1-4]:8,m7. The slots of a repeated host add up.
func ParseHosts(list string) ([]Host, error) {
	var r roster
	for item := range hostlist.Items(list) {
		names, slots, err := parseHostItem(item)
		if err == nil {
			err = r.add(names, slots, 0)
		}
		if err != nil {
			return nil, err
		}
	}
	if hosts := r.list(); len(hosts) > 0 {
		return hosts, nil
	}
	return nil, fault.Invalid.Errorf("%.60q names no host with a slot; write hosts like n[1-4],m7 or n1:4", list)
}

// The counts of slots that are not numbers.
const (
	slotsUnstated = -1
	slotsPerCore  = -2
)

// parseHostItem reads NAMES or NAMES:SLOTS.
func parseHostItem(item string) (names []string, slots int, err error) {
	list, count, stated := strings.Cut(item, ":")
	slots = slotsUnstated
	if stated {
		if slots, err = parseSlotCount(count); err != nil {
			return nil, 0, fmt.Errorf("%.60q: %w", item, err)
		}
	}
	if names, err = hostlist.Expand(list); err == nil && len(names) == 0 {
		err = fault.Invalid.Errorf("%.60q lacks a host's name; write it like n1:4", item)
	}
	return names, slots, err
}

func parseSlotCount(text string) (int, error) {
	if text == "*" || text == "auto" {
		return slotsPerCore, nil
	}
	count, err := strconv.ParseUint(text, 10, 63)
	switch {
	case err != nil:
		return 0, fault.Invalid.Errorf("%.40q is not a number of slots; write a whole number, such as 4", text)
	case count > MaxRanks:
		return 0, fault.TooLarge.Errorf("%d slots are past the limit of %d ranks in one job", count, MaxRanks)
	}
	return int(count), nil
}

// roster gathers hosts in order of first mention, each under the name that it had there.
type roster struct {
	entries  []rosterEntry
	position topology.HostIndex[int]
	mentions int
	// perRank is set once a bare name repeats: the list then names a host for each slot.
	perRank bool
}

type rosterEntry struct {
	Host
	bareMentions int
	stated       bool
	perCore      bool
}

func (r *roster) add(names []string, slots, maxSlots int) error {
	if r.mentions += len(names); r.mentions > MaxRanks {
		return tooManyRanks(r.mentions)
	}
	r.entries = slices.Grow(r.entries, len(names))
	for _, name := range names {
		i := len(r.entries)
		switch known := r.position.Find(name); {
		case len(known) == 1:
			i = known[0]
		case len(known) > 1:
			return fault.Invalid.Errorf("%s may be %s or %s; write its domain", name, r.entries[known[0]].Name, r.entries[known[1]].Name)
		case i == MaxHosts:
			return tooManyHosts()
		default:
			r.entries = append(r.entries, rosterEntry{Host: Host{Name: name}})
		}
		r.position.Add(name, i)
		e := &r.entries[i]
		e.MaxSlots += maxSlots
		switch slots {
		case slotsPerCore:
			e.perCore = true
		case slotsUnstated:
			e.bareMentions++
			r.perRank = r.perRank || e.bareMentions > 1
		default:
			e.Slots += slots
			e.stated = true
		}
	}
	return nil
}

// list leaves out the hosts that were given no slots.
func (r *roster) list() []Host {
	hosts := make([]Host, 0, len(r.entries))
	for _, e := range r.entries {
		switch {
		case e.perCore:
			e.Slots = 0
		case e.stated || r.perRank:
			if e.Slots += e.bareMentions; e.Slots == 0 {
				continue
			}
		}
		hosts = append(hosts, e.Host)
	}
	return hosts
}
