package mapping

import (
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/hostlist"
)

// ParseHostfile reads a hostfile as Open MPI (n1 slots=4 max_slots=8), MPICH
// (n1:4), PBS (a line for each slot) or Grid Engine (n1 4, and perhaps a queue) has it.
// A line ^n1 leaves a host out.
func ParseHostfile(data []byte) ([]Host, error) {
	var listed, excluded roster
	err := eachLine(data, func(line string) error {
		if line, excludes := strings.CutPrefix(line, "^"); excludes {
			return excluded.addLine(line)
		}
		return listed.addLine(line)
	})
	if err != nil {
		return nil, err
	}
	hosts := slices.DeleteFunc(listed.list(), func(h Host) bool { return excluded.position.Find(h.Name) != nil })
	if len(hosts) == 0 {
		return nil, fault.BadInput.Errorf("the hostfile names no host with a slot; write a line such as \"n1 slots=4\" for each host")
	}
	return hosts, nil
}

func (r *roster) addLine(line string) error {
	list, settings, _ := strings.Cut(strings.TrimSpace(line), " ")
	lineSlots, maxSlots, err := parseHostSettings(settings)
	if err != nil {
		return err
	}
	for item := range hostlist.Items(list) {
		names, slots, err := parseHostItem(item)
		switch {
		case err != nil:
			return err
		case slots != slotsUnstated && lineSlots != slotsUnstated:
			return fault.BadInput.Errorf("%.60q states its slots twice; keep one count", line)
		case slots == slotsUnstated:
			slots = lineSlots
		}
		if maxSlots > 0 && slots > maxSlots {
			return fault.BadInput.Errorf("%d slots are more than max_slots=%d; raise max_slots or leave it out", slots, maxSlots)
		}
		if maxSlots > 0 && slots == slotsUnstated {
			slots = maxSlots
		}
		if err := r.add(names, slots, maxSlots); err != nil {
			return err
		}
	}
	return nil
}

func parseHostSettings(settings string) (slots, maxSlots int, err error) {
	slots = slotsUnstated
	words := strings.Fields(settings)
	if len(words) > 0 && strings.Trim(words[0], "0123456789") == "" {
		words[0] = "slots=" + words[0]
		// Grid Engine goes on with a queue and its cores, as in "n1 4 all.q@n1 UNDEFINED".
		if len(words) > 1 && (strings.Contains(words[1], "@") || strings.HasSuffix(words[1], ".q")) {
			words = words[:1]
		}
	}
	for _, word := range words {
		key, value, _ := strings.Cut(word, "=")
		switch strings.ReplaceAll(strings.ToLower(key), "-", "_") {
		case "slots", "cpu", "count":
			if slots != slotsUnstated {
				return 0, 0, fault.BadInput.Errorf("%.60q states the slots twice; keep one count", settings)
			}
			slots, err = parseSlotCount(value)
		case "max_slots", "slots_max", "max_cpu", "cpu_max", "max_count", "count_max":
			maxSlots, err = parseSlotCount(value)
		default:
			err = fault.BadInput.Errorf("cannot use %.40q; a line holds one host, and may add N or slots=N, and max_slots=N", word)
		}
		if err != nil {
			return 0, 0, err
		}
	}
	return slots, max(0, maxSlots), nil
}
