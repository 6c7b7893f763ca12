package ompilog

import (
	"math"
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Choice is what Open MPI did with a device.
type Choice string

// The choices. Open MPI names only the first device that it skips, so others can be Unused.
const (
	Used    Choice = "used"
	Skipped Choice = "skipped"
	Unused  Choice = "unused"
	Untold  Choice = "unknown"
)

// Device sets Open MPI's view of a device beside the true one, for one rank.
type Device struct {
	Name   string `json:"name"`
	Choice Choice `json:"choice"`
	// Logged is Open MPI's distance on the ACPI scale. Here 0 is a real value,
	// the one that a failed lookup gives; nil means that the log does not say.
	Logged   *float64          `json:"logged_distance"`
	Distance topology.Distance `json:"distance"`
	// usable is set if the job may use any of the device's ports.
	usable bool
}

func (d Device) loggedZero() bool { return d.Logged != nil && *d.Logged == 0 }

// devicesOf lists the rank's devices in PCI order, with what the process said of each.
func devicesOf(rank placement.Rank, said *process) ([]Device, error) {
	devices := []Device{}
	for p, port := range rank.Layout.Node.Ports() {
		if position(devices, port.Device) < 0 {
			devices = append(devices, Device{Name: port.Device, Choice: Untold, Distance: rank.Verdicts[p].Distance})
		}
		device := &devices[position(devices, port.Device)]
		device.usable = device.usable || rank.Layout.Unusable[p] == ""
	}
	if said == nil {
		return devices, nil
	}
	for _, name := range slices.Concat(said.skipped, said.used) {
		switch d := position(devices, name); {
		case d < 0:
			return nil, fault.BadInput.Errorf("the log says that rank %d had %.64s, which %s lacks; %s", rank.Number, name, rank.Host, giveTopology)
		case slices.Contains(said.used, name):
			devices[d].Choice = Used
		default:
			devices[d].Choice = Skipped
		}
	}
	attributeReadings(devices, said.readings)
	inferChoices(devices, len(said.used) > 0)
	return devices, nil
}

func position(devices []Device, name string) int {
	return slices.IndexFunc(devices, func(d Device) bool { return d.Name == name })
}

// attributeReadings gives the devices their logged distances. Open MPI measures
// in the order of libibverbs, which the log does not show, so a distance without
// a name goes to a device only where no other reading is possible.
func attributeReadings(devices []Device, readings []reading) {
	var nameless []float64
	for _, r := range readings {
		value := onACPIScale(r.value)
		if r.device == "" {
			nameless = append(nameless, value)
		} else if d := position(devices, r.device); d >= 0 {
			devices[d].Logged = &value
		}
	}
	if len(nameless) != len(devices) || len(nameless) == 0 {
		return
	}
	slices.Sort(nameless)
	nearest := nameless[0]
	next := slices.IndexFunc(nameless, func(value float64) bool { return value > nearest })
	skipped := len(choosing(devices, Skipped)) > 0
	for i := range devices {
		switch d := &devices[i]; {
		case next < 0:
			d.Logged = &nearest
		case d.Choice == Skipped:
			d.Logged = &nameless[next]
		case skipped && (next == len(devices)-1 || d.Choice == Used):
			d.Logged = &nearest
		}
	}
}

// onACPIScale undoes hwloc 1's division by the local distance.
func onACPIScale(value float64) float64 {
	const local = float64(topology.SameNUMANode)
	if value < local {
		value *= local
	}
	return math.Round(value*100) / 100
}

// inferChoices fills in the devices that no line names, by Open MPI's rule: it opens all the nearest.
func inferChoices(devices []Device, usedAreNamed bool) {
	untold := choosing(devices, Untold)
	allLogged := !slices.ContainsFunc(devices, func(d Device) bool { return d.Logged == nil })
	nearest := math.Inf(1)
	for _, d := range untold {
		if allLogged && d.usable {
			nearest = min(nearest, *d.Logged)
		}
	}
	// A device is skipped only once another is open.
	onlyOneLeft := len(untold) == 1 && len(choosing(devices, Skipped)) > 0
	for i := range devices {
		switch d := &devices[i]; {
		case d.Choice != Untold:
		case usedAreNamed:
			d.Choice = Unused
		case onlyOneLeft, allLogged && d.usable && *d.Logged == nearest:
			d.Choice = Used
		case allLogged:
			d.Choice = Unused
		}
	}
}

func choosing(devices []Device, choice Choice) []Device {
	return lists.Where(devices, func(d Device) bool { return d.Choice == choice })
}
