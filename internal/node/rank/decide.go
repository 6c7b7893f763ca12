package rank

import (
	"context"
	"slices"

	"github.com/railyard-hpc/railyard/client/launch"
	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Request is what a rank knows when it chooses its ports.
type Request struct {
	Identity
	Wishes
	Host string
	// Node has the site's rules and the drains applied.
	Node *topology.Node
	// CPUs is the rank's real binding. Empty means unbound.
	CPUs cpuset.Set
	// Root is the / under which the GPUs' device files are. Without it, only variables say which GPUs the rank has.
	Root string
	// Reach is nil unless a server has said how the job's hosts reach each other.
	Reach *Reach
	// Load is what other jobs and steps put on the ports. All the node's ranks must be given the same.
	Load Load
	// Configured looks up what the user or the site has set; see the function of that name.
	Configured func(string) string
	// Unasked is set for a hook, which no user called for. It spreads ranks only where that is proved safe.
	Unasked bool
	// LedgerDir is where the job's ranks can leave word for each other; see the function of that name.
	LedgerDir string

	gpus rankGPUs
}

// Reach is what a server says of a job's hosts.
type Reach struct {
	// Network is empty when they share no fabric. Fabrics holds the site's or the managers' names for those that they share.
	Network topology.Network
	Fabrics []string
	// Vouched is set when this covers all of them, with port states that agents keep true.
	Vouched bool
	// EvenPorts names this host's ports for NCCL, if it would otherwise have more or fewer than another host.
	EvenPorts []string
}

// includes reports whether a port is on a fabric that the job's other hosts have, as far as is known.
func (r *Reach) includes(port topology.PortRef) bool {
	return r == nil || port.Fabric.Network == r.Network && (len(r.Fabrics) == 0 || slices.Contains(r.Fabrics, port.Fabric.Name) || slices.Contains(r.Fabrics, port.Fabric.ManagerName()))
}

// isCertain reports whether all the job's hosts are known to have the named fabrics.
func (r *Reach) isCertain() bool { return r != nil && r.Vouched && len(r.Fabrics) > 0 }

// Decision is what a rank gets.
type Decision struct {
	Outcome   Outcome
	Variables []launch.Variable
	// CPUs holds the cores of its own that a rank with GPUs is to bind itself to, or none.
	CPUs cpuset.Set
	// Observed is set if the variables were withheld, as Wishes.Observe asks.
	Observed bool
	// Yielded names the variables that were not set, as the user or the site has chosen that library's devices.
	Yielded []string
	// Notices holds sentences about the node's drained ports, which the user should see.
	Notices []string

	// The rest is set for Spread only. Plan is that of this node, and Seat the rank's position in it.
	// Incomplete is set when the other ranks' bindings were unknown, so that the plan holds just this one.
	Plan       *placement.Plan
	Seat       int
	Incomplete bool
	// Ports names the rank's own ports, and Load is the traffic of all the ranks in the plan.
	Ports []string
	Load  Load
	// Unshared names the usable ports that the plan was kept from, as other hosts lack their fabric.
	// Spare names those that the rank keeps beside its own, as they may be the only way to some host.
	Unshared, Spare []string
}

// Decide chooses a rank's ports. Even with an error, the variables keep the rank off unusable ports.
func Decide(ctx context.Context, r Request) (Decision, error) {
	if r.Off {
		return Decision{Outcome: OptedOut}, nil
	}
	r.gpus = r.findGPUs()
	if outcome := r.whyNotSpread(); outcome != "" {
		return Decline(r, outcome), nil
	}
	if r.CPUs = r.CPUs.Intersect(r.Node.CPUs()); r.CPUs.IsEmpty() {
		r.CPUs = mapping.Visible(r.Node, cpuset.Set{})
	}
	d := Decision{Outcome: Spread}
	if len(r.Options.Include) == 0 {
		d.Unshared = topology.PortNames(slices.DeleteFunc(placement.Usable(r.Node), r.Reach.includes))
		r.Options.Exclude = slices.Concat(r.Options.Exclude, d.Unshared)
	}
	if err := r.plan(ctx, &d); err != nil {
		return Decline(r, Failed), err
	}
	if r.Unasked && d.Plan.Assumes() {
		return Decline(r, Undeclared), nil
	}
	layout := &d.Plan.Layouts[0]
	d.Ports, d.Load = layout.PortNames(&layout.Seats[d.Seat]), loadOf(layout)
	variables, err := r.ownPortVariables(&d)
	if err != nil {
		return Decline(r, Failed), err
	}
	if d.keepsLookAlikePlanes() {
		if r.Unasked {
			return Decline(r, LookAlike), nil
		}
		// The rank keeps its GPUs, and each library its own choice of ports.
		variables = replace(variables, r.usablePortVariables(LookAlike), choosesPorts)
	}
	return r.export(d, variables), nil
}

// keepsLookAlikePlanes reports whether the rank would keep ports of two fabrics that have the same prefix.
// In so short a list UCX is sure to use both, and may pair ports that do not meet.
func (d *Decision) keepsLookAlikePlanes() bool {
	layout := &d.Plan.Layouts[0]
	own := layout.Seats[d.Seat].Ports
	kept := slices.Clone(own)
	for p, port := range layout.Node.Ports() {
		if slices.Contains(d.Spare, port.Name()) {
			kept = append(kept, p)
		}
	}
	return d.Plan.LookAlike(layout.Node, kept, own)
}

// Decline is the decision for a rank that gets no ports of its own: it only loses the unusable ones.
func Decline(r Request, why Outcome) Decision {
	if r.Off {
		return Decision{Outcome: why}
	}
	return r.export(Decision{Outcome: why}, r.usablePortVariables(why))
}

// whyNotSpread returns "" if the rank may be given ports of its own.
func (r *Request) whyNotSpread() Outcome {
	usable := placement.Usable(r.Node)
	switch {
	case r.Unasked && !r.hasOtherHosts():
		return OneHost
	case r.Unasked && launch.UCXNeedsTCP(r.Configured("UCX_TLS")):
		return NoVerbs
	case len(usable) == 0 && r.hasOtherHosts():
		return NoPort
	case r.hasOtherHosts() && len(lists.Where(usable, r.Reach.includes)) == 0:
		return Apart
	case r.Unasked && r.LocalSize == 1:
		return LoneTask
	case r.Unasked && r.gpus.unsettled:
		return SeveralGPUs
	}
	return ""
}

// plan builds this node's part of the job and has the planner solve it.
func (r *Request) plan(ctx context.Context, d *Decision) (err error) {
	part := placement.HostPart{Host: r.Host, Node: r.Node, OtherHosts: r.hasOtherHosts(), Load: r.Load}
	// Where the caller knows only its own GPUs, as under srun --gpus-per-task, it must plan alone.
	if r.gpus.own == nil || r.gpus.ofEach != nil {
		part.Bindings, d.Seat = r.knownBindings(ctx)
	}
	if part.Bindings != nil {
		unbound := !slices.ContainsFunc(part.Bindings, func(cpus cpuset.Set) bool { return !cpus.Equal(r.CPUs) })
		part.GPUs, part.OwnCores = r.gpus.ofEach, unbound && (r.gpus.ofEach != nil || r.Options.GPUsPerRank > 0)
		if d.Plan, err = placement.SolveHost(ctx, part, r.Options); err == nil && part.OwnCores && !r.Observe {
			d.CPUs = d.Plan.Layouts[0].Seats[d.Seat].CPUs
		}
		return err
	}
	if r.gpus.own != nil {
		part.GPUs = [][]int{r.gpus.own}
	}
	d.Incomplete = true
	part.Bindings, part.Incomplete = []cpuset.Set{r.CPUs}, r.LocalSize > 1
	d.Plan, err = r.planAfterEarlierRanks(ctx, part)
	return err
}

// planAfterEarlierRanks plans for the caller alone. The ranks that started before it count as load, and their GPUs are gone.
func (r *Request) planAfterEarlierRanks(ctx context.Context, part placement.HostPart) (*placement.Plan, error) {
	book, ok := openLedger(r.LedgerDir, r.Host+" "+r.Job)
	if !ok {
		return placement.SolveHost(ctx, part, r.Options)
	}
	defer book.close()
	earlier, load, node := book.read(), Load{}, *r.Node
	delete(earlier, r.Local)
	load.Add(r.Load)
	for local := range r.LocalSize {
		load.Add(earlier[local].Load)
		if gpus := earlier[local].GPUs; gpus != nil {
			node.GPUs = lists.Where(node.GPUs, func(gpu topology.GPU) bool { return !slices.Contains(gpus, gpu.Index) })
		}
	}
	part.Node, part.Load = &node, load
	plan, err := placement.SolveHost(ctx, part, r.Options)
	mine := taken{Local: r.Local}
	if err == nil {
		mine.Load = loadOf(&plan.Layouts[0])
	}
	if err == nil && r.gpus.own == nil {
		for _, g := range plan.Layouts[0].Seats[0].GPUs {
			mine.GPUs = append(mine.GPUs, node.GPUs[g].Index)
		}
	}
	if len(earlier) >= r.LocalSize-1 {
		book.remove()
	} else {
		book.add(mine)
	}
	return plan, err
}
