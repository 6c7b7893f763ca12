package launch

import (
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Settings choose which variables the ranks get. The zero value only narrows
// the devices of the stacks that fit the hardware.
type Settings struct {
	Library   Library
	Transport Transport
	// Also names stacks to set although they would not be by default.
	Also []Stack
	// UCXTransports is the UCX_TLS that the ranks will have, if it is known. See UCXNeedsTCP.
	UCXTransports string
}

// Variable is one environment variable of a rank.
type Variable struct {
	Name, Value string
	// Stack is empty for a variable that is not part of a choice of devices.
	Stack Stack `json:",omitempty"`
	// Forced is set for a variable of a transport or of OpenMP that was asked for, which yields to no other setting.
	Forced bool `json:",omitempty"`
}

func set(name, value string) Variable { return Variable{Name: name, Value: value} }

// String returns NAME=value, unquoted.
func (v Variable) String() string { return v.Name + "=" + v.Value }

// Environment gives the variables of a plan's ranks.
type Environment struct {
	rows []stackRow
	// jobWide variables go to every rank.
	jobWide []Variable
	// layouts holds what the ranks of a host have in common.
	layouts map[*placement.Layout]devices
	// hardwareThreads is set when the job counts those as its CPUs, and not cores.
	hardwareThreads bool
}

// NewEnvironment fails when the library or the plan's network lacks the transport asked for.
func NewEnvironment(plan *placement.Plan, settings Settings) (*Environment, error) {
	transport, err := settings.transportVariables(plan)
	for i := range transport {
		transport[i].Forced = settings.Transport.Forced()
	}
	hosts := hostDevices(plan, settings)
	e := &Environment{
		rows: networkStacks(), jobWide: append(transport, uctVariables(plan, hosts)...), layouts: map[*placement.Layout]devices{},
		hardwareThreads: plan.Mapping.BindTo.Object == mapping.HWThread,
	}
	for i, host := range hosts {
		e.layouts[&plan.Layouts[i]] = host
	}
	return e, err
}

// hostDevices returns what the ranks of each layout have in common.
func hostDevices(plan *placement.Plan, settings Settings) []devices {
	connected, shared := plan.ConnectedPorts(), plan.EvenPorts()
	rocePlanes := plan.Network == topology.RoCE && len(plan.Fabrics) > 1
	subnetPlanes := rocePlanes && plan.PlanesAreSubnets()
	hosts, anyBarred := make([]devices, len(plan.Layouts)), false
	for i := range plan.Layouts {
		layout := &plan.Layouts[i]
		ports := layout.Node.Ports()
		hosts[i] = devices{
			Settings: settings, node: layout.Node, network: plan.Network, nodePorts: pick(ports, shared[i]),
			subnetPlanes: subnetPlanes, portsMayNotMeet: len(plan.Refusing(layout)) > 0 || rocePlanes && !subnetPlanes,
		}
		host, loads := &hosts[i], layout.Loads()
		for _, seat := range layout.Seats {
			if len(seat.Ports) > 0 && !among(host.homes, ports[seat.Ports[seat.Home]]) {
				host.homes = append(host.homes, ports[seat.Ports[seat.Home]])
			}
		}
		for p, port := range ports {
			if port.Alive() && loads[p] == 0 && !slices.Contains(connected[i], p) {
				host.barred = append(host.barred, port)
				anyBarred = anyBarred || port.Fabric.Network == plan.Network
			}
		}
	}
	for i := range hosts {
		hosts[i].anyBarred = anyBarred
	}
	return hosts
}

func pick[T any](all []T, positions []int) []T {
	return lists.Map(positions, func(p int) T { return all[p] })
}

// For returns the variables of a seat of one of the plan's layouts. A seat
// without ports gets only those of its GPUs and threads.
func (e *Environment) For(layout *placement.Layout, seat *placement.Seat) []Variable {
	d := e.devices(layout, seat)
	var variables []Variable
	for _, row := range e.rows {
		if len(d.ports) > 0 && row.applies(d) {
			variables = append(variables, row.mark(row.variables(d))...)
		}
	}
	if len(d.gpus) > 0 {
		for _, row := range gpuStacks() {
			variables = append(variables, row.mark(row.variables(d))...)
		}
	}
	if slices.Contains(d.Also, OpenMP) {
		variables = append(variables, OpenMPVariables(layout.Node, seat.CPUs, sharersOf(layout, seat), e.hardwareThreads)...)
	}
	return append(variables, e.jobWide...)
}

// MayUseOnlyHome reports whether a seat's messages may go through a library that is told
// only of its home, as libfabric's verbs provider is. Its other ports then stay idle.
func (e *Environment) MayUseOnlyHome(layout *placement.Layout, seat *placement.Seat) bool {
	d := e.devices(layout, seat)
	return len(d.ports) > 0 && !d.Transport.Forced() &&
		slices.ContainsFunc(e.rows, func(row stackRow) bool { return row.takesHome && row.applies(d) })
}

func (e *Environment) devices(layout *placement.Layout, seat *placement.Seat) devices {
	d := e.layouts[layout]
	d.ports, d.gpus = pick(layout.Node.Ports(), seat.Ports), pick(layout.Node.GPUs, seat.GPUs)
	if len(d.ports) > 0 {
		d.homes = append([]topology.PortRef{d.ports[seat.Home]}, d.homes...)
		d.preferred = seat.Preferred
		d.distances = lists.Map(seat.Ports, func(p int) topology.Distance { return seat.Verdicts[p].Distance })
	}
	return d
}

// YieldTo drops the variables that are set already, and all of a stack whose
// devices have been chosen already. It drops UCX's if UCXNeedsTCP.
// A list of GPUs stays if it only picks from the list that is set, which may be a scheduler's for the whole job.
// getenv returns "" for a variable that is not set.
func YieldTo(getenv func(string) string, variables []Variable) []Variable {
	isSet := func(name string) bool { return getenv(name) != "" }
	var chosen []Stack
	var narrowing []string
	for _, row := range slices.Concat(networkStacks(), gpuStacks()) {
		picks := func(v Variable) bool { return v.Name == row.choices[0] && picksFrom(getenv(v.Name), v.Value) }
		if row.networks == nil && slices.ContainsFunc(variables, picks) {
			narrowing = append(narrowing, row.choices[0])
		} else if slices.ContainsFunc(row.choices, isSet) {
			chosen = append(chosen, row.stack)
		}
	}
	if UCXNeedsTCP(getenv("UCX_TLS")) {
		chosen = append(chosen, UCX)
	}
	return slices.DeleteFunc(slices.Clone(variables), func(v Variable) bool {
		if v.leavesOb1() {
			return isSet(v.Name) || slices.Contains(chosen, UCX) || slices.ContainsFunc(choicesOfOb1(), isSet)
		}
		// CUDA_DEVICE_ORDER never yields, as the numbers in CUDA_VISIBLE_DEVICES mean other GPUs in another order.
		return slices.Contains(chosen, v.Stack) || isSet(v.Name) && v.Stack != CUDA && !v.Forced && !slices.Contains(narrowing, v.Name)
	})
}

func picksFrom(list, picked string) bool {
	items := strings.Split(list, ",")
	return !slices.ContainsFunc(strings.Split(picked, ","), func(item string) bool { return !slices.Contains(items, item) })
}
