package slurm

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/internal/node/rank"
	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/wire"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/explain"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Question names a task of a job.
type Question struct {
	// Step is empty for the latest that has the rank.
	Step string
	Rank int
	// Device is a device or port name, or empty for every port.
	Device string
}

// Answer says what the task prolog did for a task, and why. It has no ports if the hook never looked at them.
type Answer struct {
	Job     registry.JobID `json:"job"`
	Step    string         `json:"step"`
	Outcome Outcome        `json:"outcome"`
	*explain.Explanation
}

// Explain answers from the journals of a job's leases, of which there is at least one.
func Explain(ctx context.Context, leases []registry.Lease, q Question) (*Answer, error) {
	var found *taskRecord
	for _, lease := range leases {
		entries := parseJournal(lease.Journal)
		for _, e := range entries {
			if e.Rank == q.Rank && (q.Step == "" || q.Step == e.Step) && (found == nil || stepNumber(e.Step) > stepNumber(found.Step)) {
				found = &taskRecord{entry: e, host: lease.Host, journal: entries}
			}
		}
	}
	if found == nil {
		return nil, noSuchTask(leases, q)
	}
	explanation := &explain.Explanation{Rank: q.Rank, Host: found.host, CPUs: found.CPUs, NUMA: []int{}, Ports: []explain.Port{}}
	if found.gather() {
		var err error
		if explanation, err = found.replay(ctx, q.Device); err != nil {
			return nil, err
		}
	}
	if found.Outcome != Spread || explanation.Summary == "" {
		explanation.Summary = fmt.Sprintf("Rank %d ran on %s, on CPUs %s. %s", q.Rank, found.host, found.CPUs, found.Outcome.sentence())
		if len(found.Ports) > 0 {
			explanation.Summary += " It got " + strings.Join(found.Ports, ", ") + "."
		}
	}
	explanation.Summary = strings.TrimSpace(fmt.Sprintf("Job %d, step %s. %s %s", leases[0].Job, found.Step, explanation.Summary, found.Note))
	return &Answer{Job: leases[0].Job, Step: found.Step, Outcome: found.Outcome, Explanation: explanation}, nil
}

func noSuchTask(leases []registry.Lease, q Question) error {
	job := leases[0].Job
	if len(Steps(leases)) == 0 {
		return fault.NotFound.Errorf("no task of job %d has been reported; if one has run, check that railyard is Slurm's TaskProlog, and see 'railyard job show %[1]d'", job)
	}
	step := "any step"
	if q.Step != "" {
		step = "step " + q.Step
	}
	return fault.NotFound.Errorf("job %d has no record of a rank %d in %s; 'railyard job show %[1]d' lists its steps and ranks", job, q.Rank, step)
}

// taskRecord is a task's entry, and what its step recorded on the same host.
type taskRecord struct {
	entry
	host    string
	journal []entry

	scene    *scene
	node     *topology.Node
	bindings []cpuset.Set
}

// gather reports whether the journal holds enough to plan the host again.
func (w *taskRecord) gather() bool {
	peers := slices.DeleteFunc(slices.Clone(w.journal), func(e entry) bool { return e.Step != w.Step })
	at := slices.IndexFunc(peers, func(e entry) bool { return e.Scene != nil })
	if at < 0 {
		return false
	}
	w.scene = peers[at].Scene
	var err error
	if w.node, err = wire.UnmarshalTopology(w.scene.Node); err != nil || w.Local >= w.scene.Tasks || w.scene.Tasks > mapping.MaxRanksPerHost {
		return false
	}
	w.bindings = slices.Repeat([]cpuset.Set{w.node.Allowed}, w.scene.Tasks)
	for _, e := range append(peers, w.entry) {
		if cpus := e.CPUs.Intersect(w.node.CPUs()); e.Local < len(w.bindings) && !cpus.IsEmpty() {
			w.bindings[e.Local] = cpus
		}
	}
	w.journal = peers
	return len(w.node.Ports()) > 0
}

// replay plans the host again for the distances and the reasons, and then seats the tasks as they really sat.
func (w *taskRecord) replay(ctx context.Context, device string) (*explain.Explanation, error) {
	tasks := len(w.bindings)
	request := rank.Request{
		Identity: rank.Identity{Size: tasks, Local: w.Local, LocalSize: tasks, Bindings: w.bindings},
		Host:     w.host, Node: w.node, CPUs: w.bindings[w.Local], Options: w.scene.Options,
	}
	choice, err := rank.Choose(ctx, request)
	if err != nil {
		return nil, err
	}
	seat := choice.Seat
	seat.Verdicts = slices.Clone(seat.Verdicts)
	if w.GPU != nil {
		byGPU, err := chooseByGPU(ctx, request, *w.GPU)
		if err != nil {
			return nil, err
		}
		for p, verdict := range byGPU.Seat.Verdicts {
			seat.Verdicts[p].Cause = verdict.Cause
		}
		gpu := byGPU.Layout.Node.GPUs[*w.GPU]
		seat.GPUs = []int{slices.IndexFunc(w.node.GPUs, func(g topology.GPU) bool { return g.PCI == gpu.PCI })}
	}
	w.reseat(choice.Layout)

	plan := *choice.Plan
	plan.Hosts = []mapping.Placement{{Host: w.host, Ranks: mapping.Ranks{{First: w.Rank - w.Local, Count: tasks, Stride: 1}}}}
	explanation, err := explain.Rank(&plan, w.Rank, device)
	if err != nil {
		return nil, err
	}
	for i := range explanation.Ports {
		w.reword(&explanation.Ports[i])
	}
	return explanation, nil
}

func (w *taskRecord) reseat(layout *placement.Layout) {
	all := topology.PortNames(w.node.Ports())
	for _, e := range append(w.journal, w.entry) {
		var ports []int
		for _, name := range e.Ports {
			if p := slices.Index(all, name); p >= 0 {
				ports = append(ports, p)
			}
		}
		if ports != nil && e.Local < len(layout.Seats) {
			layout.Seats[e.Local].Ports = ports
		}
	}
	seat := &layout.Seats[w.Local]
	for p := range seat.Verdicts {
		if cause := &seat.Verdicts[p].Cause; slices.Contains(seat.Ports, p) {
			*cause = placement.CauseChosen
		} else if *cause == placement.CauseChosen {
			*cause = placement.CauseLoad
		}
	}
}

// reword gives the reasons that are the hook's and not the planner's.
func (w *taskRecord) reword(port *explain.Port) {
	say := func(reason placement.Reason, fix, format string, args ...any) {
		port.Reason, port.Fix, port.Detail = reason, fix, fmt.Sprintf(format, args...)
	}
	switch rival, left := w.scene.Left[port.Name]; {
	case w.Outcome != Spread:
		if slices.Contains(topology.PortNames(placement.Usable(w.node)), port.Name) {
			say(placement.Chosen, "", "%s was usable, and the task kept it.", port.Name)
		}
	case slices.Contains(w.Spare, port.Name):
		say(placement.Chosen, "", "The task kept %s beside its own ports, as another host of the job might have no other way to reach it. "+
			"It would not if every host ran 'railyard agent', or if the site file excluded the port.", port.Name)
	case left && rival == nextJob:
		say(placement.Busier, "Run the job with --exclusive to have every port.", "%s was kept for the next job on the node, as this one had at most half of its cores.", port.Name)
	case left:
		say(placement.Busier, "Run the job with --exclusive to have every port.", "%s was left to job %d, which shared the node.", port.Name, rival)
	case slices.Contains(w.scene.Options.Exclude, port.Name):
		say(placement.OtherFabric, "If it reaches the other hosts, name its fabric in the site file.",
			"%s is not on the fabric that the site file declares and that all of the job's hosts have.", port.Name)
	}
}
