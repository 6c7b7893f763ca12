package rank

import (
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/client/launch"
	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/internal/text/phrase"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Barred returns the working ports that an admin has drained or excluded.
func Barred(node *topology.Node) []topology.PortRef {
	return lists.Where(node.Ports(), func(port topology.PortRef) bool { return port.Alive() && !port.InService() })
}

// usablePortVariables lists every usable port, if another port is worth keeping the rank off.
// A list has a price: it also takes away the library's fallback to TCP.
func (r *Request) usablePortVariables(why Outcome) []launch.Variable {
	usable := placement.Usable(r.Node)
	worthIt := len(Barred(r.Node)) > 0
	switch why {
	case Apart:
		// TCP is then the only way to some host.
		worthIt = worthIt && (r.Reach == nil || !r.Reach.Vouched)
	case Spread, LoneTask, SeveralGPUs, Undeclared, LookAlike:
		worthIt = len(usable) < len(lists.Where(r.Node.Ports(), func(port topology.PortRef) bool { return port.Alive() || port.Fabric.Name != "" }))
	default:
	}
	if !worthIt {
		return nil
	}
	return launch.Allowing(r.Settings, r.Node, usable)
}

// ownPortVariables returns the variables of a rank that has been planned for.
// Each host chooses alone, so they must leave the rank a way to whatever the others chose.
func (r *Request) ownPortVariables(d *Decision) ([]launch.Variable, error) {
	environment, err := launch.NewEnvironment(d.Plan, r.Settings)
	if err != nil {
		return nil, err
	}
	layout := &d.Plan.Layouts[0]
	variables := environment.For(layout, &layout.Seats[d.Seat])
	if r.hasOtherHosts() {
		// Open MPI aborts unless all ranks come to the same PML, and a host that cannot plan would keep the default one.
		variables = slices.DeleteFunc(variables, func(v launch.Variable) bool { return strings.HasPrefix(v.Name, "OMPI_MCA_pml_") })
	}

	var spare, inPlan []topology.PortRef
	ports := r.Node.Ports()
	own := lists.Map(layout.Seats[d.Seat].Ports, func(p int) topology.PortRef { return ports[p] })
	for p, cause := range layout.Unusable {
		if cause == "" {
			inPlan = append(inPlan, ports[p])
		} else if r.mayNeed(d, ports[p], cause) {
			spare, d.Spare = append(spare, ports[p]), append(d.Spare, ports[p].Name())
		}
	}
	stripes := oneOf(launch.UCX, launch.OpenIB)
	if spare != nil {
		variables = replace(variables, launch.Allowing(r.Settings, r.Node, append(own, spare...)), stripes)
	}
	if spare != nil || len(d.Plan.Fabrics) > 1 && r.hasOtherHosts() {
		// Another host may have its home ports on another plane, so a library that drives one device keeps its own choice.
		variables = replace(variables, launch.Allowing(r.Settings, r.Node, append(inPlan, spare...)), func(stack launch.Stack) bool {
			return choosesPorts(stack) && !stripes(stack) && stack != launch.NCCL
		})
	}
	if r.Unasked {
		// NCCL is not narrowed to the rank's own ports.
		variables = replace(variables, r.usablePortVariables(Spread), oneOf(launch.NCCL))
	}
	if r.gpus.own != nil {
		// The scheduler has chosen the rank's GPUs, or the program will.
		variables = replace(variables, nil, oneOf(launch.CUDA, launch.ROCm, launch.LevelZero))
	}
	return r.fitThreads(d, variables), nil
}

func oneOf(stacks ...launch.Stack) func(launch.Stack) bool {
	return func(stack launch.Stack) bool { return slices.Contains(stacks, stack) }
}

func choosesPorts(stack launch.Stack) bool {
	return stack != launch.OpenMP && slices.Contains(launch.Stacks(), stack)
}

// fitThreads corrects OpenMP's variables for what the plan cannot know.
func (r *Request) fitThreads(d *Decision, variables []launch.Variable) []launch.Variable {
	if d.Incomplete && slices.Contains(r.Settings.Also, launch.OpenMP) {
		// Assume that all ranks are bound as widely as this one: 8 ranks of 12 cores each, on 48 cores, put 2 on each core.
		cores := len(r.Node.Cores)
		sharers := (r.LocalSize*r.Node.CoresIn(r.CPUs) + cores - 1) / cores
		variables = replace(variables, launch.OpenMPVariables(r.Node, r.CPUs, sharers, false), oneOf(launch.OpenMP))
	}
	// Places pin the main thread to one core, which PyTorch's data loaders would then inherit.
	return slices.DeleteFunc(variables, func(v launch.Variable) bool {
		return r.Launcher == Torchrun && v.Stack == launch.OpenMP && v.Name != launch.OpenMPThreads
	})
}

// mayNeed reports whether a port that the plan left out could be the only way to another host.
// No rank gives up a plane on its own. A hook also keeps the other fabrics, such as RoCE beside InfiniBand.
func (r *Request) mayNeed(d *Decision, port topology.PortRef, cause placement.Cause) bool {
	if cause == placement.CauseOtherPlane {
		return r.hasOtherHosts()
	}
	otherFabric := cause.Reason() == placement.OtherFabric || cause == placement.CauseSlow && port.Fabric.Network != d.Plan.Network
	return r.Unasked && !r.Reach.isCertain() && (otherFabric || slices.Contains(d.Unshared, port.Name()))
}

// replace takes the variables of some libraries from another list.
func replace(variables, others []launch.Variable, which func(launch.Stack) bool) []launch.Variable {
	matches := func(v launch.Variable) bool { return which(v.Stack) }
	return append(slices.DeleteFunc(variables, matches), lists.Where(others, matches)...)
}

// export completes a decision with those of the variables that fit what the user has set.
func (r *Request) export(d Decision, variables []launch.Variable) Decision {
	if launch.UCXNeedsTCP(r.Configured("UCX_TLS")) {
		// A list of RDMA ports would leave UCX without a device.
		variables = replace(variables, nil, oneOf(launch.UCX))
	}
	if r.Reach != nil && r.Reach.EvenPorts != nil {
		even := lists.Where(placement.Usable(r.Node), func(port topology.PortRef) bool { return slices.Contains(r.Reach.EvenPorts, port.Name()) })
		variables = replace(variables, launch.Allowing(r.Settings, r.Node, even), oneOf(launch.NCCL))
	}
	d.Variables = launch.YieldTo(r.Configured, variables)
	for _, v := range variables {
		if !slices.Contains(d.Variables, v) {
			d.Yielded = append(d.Yielded, v.Name)
		}
	}
	if r.Observe {
		d.Variables, d.Observed = nil, true
		return d
	}
	barred := Barred(r.Node)
	if len(barred) > 0 && (len(placement.Usable(r.Node)) == 0 || d.Outcome == Apart && variables == nil) {
		d.Notices = append(d.Notices, "No port in service leads to all of the job's hosts, so its library may use the drained or excluded "+phrase.List(topology.PortNames(barred))+".")
	}
	if mended, what := launch.WithoutPorts(r.Configured, r.Node, barred); mended != nil {
		d.Variables, d.Notices = append(d.Variables, mended...), append(d.Notices, "A port is drained or excluded, so railyard "+what+".")
	}
	return d
}
