package launch

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// WithoutPorts returns new values for those of the user's own device lists that admit a
// forbidden port of the node, and a sentence that says so. Both are empty if none does.
//
// The rest of the user's choice stands. A list that would be left with nothing gets the other
// usable ports of that network, and one that cannot be mended is left as it is.
// getenv returns "" for a variable that is not set.
func WithoutPorts(getenv func(string) string, node *topology.Node, forbidden []topology.PortRef) (variables []Variable, message string) {
	var names, removed []string
	for _, row := range networkStacks() {
		barred := lists.Where(forbidden, row.drives)
		others := lists.Where(node.Ports(), func(port topology.PortRef) bool {
			return row.drives(port) && port.Alive() && node.WhyUnfit(port) == "" && !among(barred, port)
		})
		for _, name := range row.choices {
			value := getenv(name)
			admitted := func(port topology.PortRef) bool { return value != "" && admits(name, value, node, port) }
			dropped, kept := lists.Where(barred, admitted), lists.Where(others, admitted)
			// In place of "all", UCX would get a list without the interfaces that TCP needs.
			if len(dropped) == 0 || name == ucxDevices && value == "all" && UCXNeedsTCP(getenv("UCX_TLS")) {
				continue
			}
			if len(kept) == 0 {
				kept = lists.Where(others, func(port topology.PortRef) bool {
					return port.InService() && port.Fabric.Network == dropped[0].Fabric.Network && !port.Rate.FarSlowerThan(dropped[0].Rate)
				})
			}
			if len(kept) == 0 {
				continue
			}
			changed := lists.Where(rewrite(name, value, keptTo(Settings{}, node, kept, barred)), func(v Variable) bool {
				return v.Value != "" && v.Value != getenv(v.Name)
			})
			if len(changed) > 0 {
				variables, names, removed = append(variables, row.mark(changed)...), append(names, name), append(removed, topology.PortNames(dropped)...)
			}
		}
	}
	if len(variables) == 0 {
		return nil, ""
	}
	slices.Sort(removed)
	return variables, fmt.Sprintf("took %s out of %s", strings.Join(slices.Compact(removed), ", "), strings.Join(names, ", "))
}

// admits reports whether the library that reads the variable would use the port, given that value.
func admits(name, value string, node *topology.Node, port topology.PortRef) bool {
	list, negated := strings.CutPrefix(value, "^")
	some := func(matches func(entry string) bool) bool {
		return slices.ContainsFunc(strings.Split(list, ","), matches)
	}
	// An entry is a device, or a device and a port. NCCL and NVSHMEM allow more fields after those.
	named := func(isDevice func(string) bool) bool {
		return some(func(entry string) bool {
			fields := strings.Split(strings.TrimSpace(entry), ":")
			return fields[0] != "" && isDevice(fields[0]) && (len(fields) == 1 || fields[1] == "" || fields[1] == strconv.Itoa(port.Number))
		})
	}
	exactly := func(device string) bool { return device == port.Device }
	byPrefix := func(device string) bool { return strings.HasPrefix(port.Device, device) }
	switch name {
	case ucxDevices:
		return value == "all" || negated != named(func(device string) bool { return inRange(device, port.Device) })
	case ncclDevices:
		var exact bool
		if list, exact = strings.CutPrefix(list, "="); exact {
			return negated != named(exactly)
		}
		return negated != named(byPrefix)
	case openIBInclude, usnicInclude, nvshmemDevices, nvshmemMapping, uccMLX5, uccSHARP, "PSM3_MULTIRAIL_MAP":
		return negated != named(exactly)
	case openIBExclude, usnicExclude:
		return !named(exactly)
	case efaDevices:
		return value == "all" || named(exactly)
	case verbsDevice:
		return named(byPrefix)
	case verbsInterface:
		// An entry is a prefix unless some interface has just that name.
		return port.Netdev != "" && some(func(entry string) bool {
			exact := slices.ContainsFunc(node.Ports(), func(other topology.PortRef) bool { return other.Netdev == entry })
			return port.Netdev == entry || !exact && strings.HasPrefix(port.Netdev, entry)
		})
	case psm3Devices:
		return psm3Admits(value, node, port)
	case psm2Unit, opxUnit, "PSM2_MULTIRAIL_MAP":
		unit, known := hfiUnit(port)
		return known && named(func(device string) bool { return device == unit })
	case "MV2_IBA_HCA", "MVP_IBA_HCA":
		return slices.Contains(strings.Split(value, ":"), port.Device)
	}
	return false
}

// rewrite returns what makes the variable, which has that value now, admit only d.ports.
func rewrite(name, value string, d devices) []Variable {
	all := d.node.Ports()
	rest := lists.Where(all, func(port topology.PortRef) bool {
		return !among(d.ports, port) && (port.Fabric.Network == topology.USNIC) == (d.network == topology.USNIC)
	})
	one := func(value string) []Variable { return []Variable{set(name, value)} }
	switch name {
	case ucxDevices:
		// Entries for other devices, such as eth0, stay.
		list, negated := strings.CutPrefix(value, "^")
		entries := lists.Where(strings.Split(list, ","), func(entry string) bool {
			return !slices.ContainsFunc(all, func(port topology.PortRef) bool { return admits(name, entry, d.node, port) })
		})
		if negated {
			return one("^" + strings.Join(append(topology.PortNames(rest), entries...), ","))
		}
		return one(strings.Join(append(topology.PortNames(d.ports), entries...), ","))
	case ncclDevices:
		return ncclVariables(d)
	case nvshmemMapping:
		// Each entry ends in how many ranks in a row take the port.
		entries := lists.Where(strings.Split(value, ","), func(entry string) bool {
			return !slices.ContainsFunc(d.barred, func(port topology.PortRef) bool { return admits(name, entry, d.node, port) })
		})
		if len(entries) == 0 {
			return one(strings.Join(topology.PortNames(d.ports), ":1,") + ":1")
		}
		return one(strings.Join(entries, ","))
	case openIBExclude:
		return one(portList(rest))
	case usnicExclude:
		return one(deviceList(rest, ","))
	case usnicInclude, efaDevices:
		return devicesIn(name)(d)
	case verbsDevice:
		return verbsVariables(d)
	case verbsInterface:
		return one(d.home().Netdev)
	case psm3Devices:
		return psm3Allowing(d)
	case psm2Unit, opxUnit, "PSM2_MULTIRAIL_MAP":
		var rails []string
		for _, port := range d.ports {
			if unit, known := hfiUnit(port); known && name != "PSM2_MULTIRAIL_MAP" {
				return one(unit)
			} else if known {
				rails = append(rails, unit+":"+strconv.Itoa(port.Number))
			}
		}
		return one(strings.Join(rails, ","))
	case "MV2_IBA_HCA", "MVP_IBA_HCA":
		return one(deviceList(d.onCleanDevices(), ":"))
	}
	return listIn(name)(d)
}

// inRange reports whether a device has the name, which in UCX may hold a range: mlx5_[0-11].
func inRange(name, device string) bool {
	prefix, rest, _ := strings.Cut(name, "[")
	bounds, suffix, _ := strings.Cut(rest, "]")
	var first, last int
	if _, err := fmt.Sscanf(bounds, "%d-%d", &first, &last); err != nil {
		return name == device
	}
	number, err := strconv.Atoi(strings.TrimSuffix(strings.TrimPrefix(device, prefix), suffix))
	return err == nil && first <= number && number <= last && device == prefix+strconv.Itoa(number)+suffix
}

// psm3Admits reads "any", a device's number in the order of the names, or a glob such as +(irdma[01]).
func psm3Admits(value string, node *topology.Node, port topology.PortRef) bool {
	if unit, err := strconv.Atoi(value); err == nil {
		names := slices.Sorted(strings.SplitSeq(deviceList(node.Ports(), ","), ","))
		return slices.Index(names, port.Device) == unit
	}
	glob, negated := strings.CutPrefix(value, "!")
	expression := strings.NewReplacer("@(", "(", "+(", "(", "[!", "[^", "*", ".*", "?", ".", ".", `\.`).Replace(glob)
	matches, err := regexp.MatchString("^(?:"+expression+")$", port.Device)
	return strings.EqualFold(value, "any") || err == nil && matches != negated
}
