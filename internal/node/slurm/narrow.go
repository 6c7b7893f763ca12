package slurm

import (
	"context"
	"slices"

	"github.com/railyard-hpc/railyard/client/launch"
	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/internal/node/rank"
	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// narrow takes away the unusable ports, and gives the task ports of its own where that is safe.
func (d *decision) narrow(ctx context.Context) (Outcome, error) {
	lease, _ := d.job.grant() // without one, the task knows nothing of other hosts
	reach := lease.Reach
	connected := lists.Where(d.usable, func(port topology.PortRef) bool { return reaches(reach, port) })
	apart := reach != nil && reach.Network == ""
	// A list also takes away the fallback to TCP. Off a declared fabric, only a live port that must not be used is worth that.
	kept := d.node.Ports()
	if len(connected) == 0 {
		kept = lists.Where(kept, topology.PortRef.Alive)
	}
	if len(kept) > len(d.usable) && (!apart || !reach.Vouched) {
		d.variables = launch.Allowing(d.settings(), d.node, d.usable)
	}
	d.allowed = topology.PortNames(d.usable)

	gpu, unclear := gpuOf(d.Getenv, d.node)
	switch {
	case apart:
		return Apart, nil
	case d.id.LocalSize == 1:
		return LoneTask, nil
	case unclear:
		return SeveralGPUs, nil
	case len(connected) == 0:
		return Undeclared, nil
	}
	d.entry.GPU = gpu
	choice, err := d.choose(ctx, connected, lease)
	if err != nil {
		return Failed, err
	}
	return Spread, d.export(choice, reach)
}

// reaches reports whether a port is on a declared fabric that, for all that is known, the job's other hosts have.
func reaches(reach *registry.Reach, port topology.PortRef) bool {
	return port.Fabric.Name != "" && (reach == nil ||
		port.Fabric.Network == reach.Network && (len(reach.Fabrics) == 0 || slices.Contains(reach.Fabrics, port.Fabric.Name)))
}

// choose takes the task's seat among the ports that its step does not leave to other jobs.
func (d *decision) choose(ctx context.Context, ports []topology.PortRef, lease grant) (choice rank.Choice, err error) {
	claim, done := d.stepClaim(d.job, d.entry.Step, func(rivals []rival) map[string]registry.JobID {
		if lease.Guessed && len(rivals) == 0 {
			return nil
		}
		if lease.CPUs == 0 || d.entry.GPU != nil {
			// Slurm has shared out the GPUs, and their ports with them.
			return nil
		}
		return portsToLeave(d.node, ports, cpuset.Union(append(slices.Clip(d.id.Bindings), d.CPUs)...), lease.CPUs, rivals)
	})
	defer done()
	// The step's own ports may have gone down since it made its claim.
	if own := lists.Where(ports, func(port topology.PortRef) bool { return !claim.leaves(port.Name()) }); len(own) > 0 {
		ports, d.left = own, claim.Left
	}
	d.allowed = topology.PortNames(ports)
	d.options.Exclude = slices.DeleteFunc(topology.PortNames(d.usable), func(name string) bool { return slices.Contains(d.allowed, name) })

	request := rank.Request{Identity: d.id, Host: d.Host, Node: d.node, CPUs: d.CPUs, Options: d.options, Dir: d.MeetingPlace}
	if d.entry.GPU != nil {
		choice, err = chooseByGPU(ctx, request, *d.entry.GPU)
	} else {
		choice, err = rank.Choose(ctx, request)
	}
	if err != nil {
		return choice, err
	}
	d.entry.Ports = choice.Layout.PortNames(choice.Seat)

	// The first task claims for all, as another job may choose before the rest have come.
	before, loads := len(claim.Ports), choice.Layout.Loads()
	for p, port := range d.node.Ports() {
		if name := port.Name(); (slices.Contains(d.entry.Ports, name) || loads[p] > 0 && d.entry.GPU == nil && before == 0) && !slices.Contains(claim.Ports, name) {
			claim.Ports = append(claim.Ports, name)
		}
	}
	if len(claim.Ports) > before {
		d.job.addClaim(claim)
	}
	return choice, nil
}

// export sets the task's variables. Every node decides alone, so the task keeps
// the ports of each fabric that it has no port on, unless the service vouches that no host needs them.
func (d *decision) export(choice rank.Choice, reach *registry.Reach) error {
	own := lists.Where(d.usable, func(port topology.PortRef) bool { return slices.Contains(d.entry.Ports, port.Name()) })
	vouched := reach != nil && reach.Vouched && len(reach.Fabrics) > 0
	spare := lists.Where(d.usable, func(port topology.PortRef) bool {
		covered := slices.ContainsFunc(own, func(mine topology.PortRef) bool { return mine.Fabric.Name == port.Fabric.Name })
		return !covered && (!vouched || reaches(reach, port))
	})
	d.entry.Spare = topology.PortNames(spare)

	var variables []launch.Variable
	if len(spare) > 0 {
		variables = launch.Allowing(d.settings(), d.node, append(own, spare...))
	} else {
		environment, err := launch.NewEnvironment(choice.Plan, d.settings())
		if err != nil {
			return err
		}
		variables = environment.For(choice.Layout, choice.Seat)
	}
	// GPUs are Slurm's to give, and NCCL only ever loses unusable ports.
	variables = slices.DeleteFunc(variables, func(v launch.Variable) bool {
		return slices.Contains([]launch.Stack{launch.NCCL, launch.CUDA, launch.ROCm, launch.LevelZero}, v.Stack)
	})
	d.variables = slices.Concat(variables, slices.DeleteFunc(d.variables, func(v launch.Variable) bool { return v.Stack != launch.NCCL }))
	return nil
}
