package slurm

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/railyard-hpc/railyard/internal/node/rank"
	"github.com/railyard-hpc/railyard/internal/text/phrase"
	"github.com/railyard-hpc/railyard/internal/wire"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/cluster"
	"github.com/railyard-hpc/railyard/placement/explain"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
	pb "github.com/railyard-hpc/railyard/proto/railyard/v1"
)

// Question names a task of a job.
type Question struct {
	// Step is empty for the latest that has the rank.
	Step string
	Rank int
	// Device is a device or port name, or empty for every port.
	Device string
}

// Answer says what was decided for a task, and why. It has the ports that the record tells of.
type Answer struct {
	Job     cluster.JobID `json:"job"`
	Step    string        `json:"step"`
	Outcome rank.Outcome  `json:"outcome"`
	*explain.Explanation
}

// Explain answers from the journals of a job's leases, of which there is at least one.
func Explain(leases []cluster.Lease, q Question) (*Answer, error) {
	var task *taskRecord
	for _, lease := range leases {
		entries := parseJournal(lease.Journal)
		for _, e := range entries {
			if e.Rank == q.Rank && (q.Step == "" || q.Step == e.Step) && (task == nil || stepNumber(e.Step) > stepNumber(task.Step)) {
				task = &taskRecord{entry: e, host: lease.Host, journal: entries}
			}
		}
	}
	if task == nil {
		return nil, noSuchTask(leases, q)
	}
	explanation, err := task.fromPlan(q.Device)
	if explanation == nil && err == nil {
		explanation, err = task.fromNode(q.Device)
	}
	if err != nil {
		return nil, err
	}
	for i := range explanation.Ports {
		task.addOtherHosts(&explanation.Ports[i])
	}
	explanation.Summary = phrase.Sentences(fmt.Sprintf("Job %d, step %s.", leases[0].Job, task.Step), explanation.Summary, task.Note)
	return &Answer{Job: leases[0].Job, Step: task.Step, Outcome: task.Outcome, Explanation: explanation}, nil
}

func noSuchTask(leases []cluster.Lease, q Question) error {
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

// taskRecord is a task's entry, and all that its job recorded on the same host.
type taskRecord struct {
	entry
	host    string
	journal []entry
}

// fromPlan gives the planner's reasons. It returns nil if the journal has no plan with this task in it.
func (t *taskRecord) fromPlan(device string) (*explain.Explanation, error) {
	for _, e := range append([]entry{t.entry}, t.journal...) {
		var message pb.Plan
		if e.Step != t.Step || e.Plan == nil || proto.Unmarshal(e.Plan, &message) != nil {
			continue
		}
		plan, err := wire.DecodePlan(&message)
		if err != nil || len(plan.Layouts) == 0 || t.Seat >= len(plan.Layouts[0].Seats) {
			continue
		}
		layout := &plan.Layouts[0]
		if seat := &layout.Seats[t.Seat]; slices.Equal(layout.PortNames(seat), t.Ports) {
			return explain.Seat(plan, placement.Rank{Number: t.Rank, Host: t.host, Local: t.Seat, Layout: layout, Seat: seat}, device)
		}
	}
	return nil, nil
}

// fromNode tells which ports the task had, and which were unusable. It leaves out those of which the record says nothing.
func (t *taskRecord) fromNode(device string) (*explain.Explanation, error) {
	x := &explain.Explanation{Rank: t.Rank, Host: t.host, CPUs: t.CPUs, NUMA: []int{}, Ports: []explain.Port{}}
	x.Summary = fmt.Sprintf("Rank %d ran on %s, on %s. %s", t.Rank, t.host, phrase.Numbered("CPU", t.CPUs.Slice()), t.Outcome.Sentence())
	if len(t.Ports) > 0 {
		x.Summary += " It got " + phrase.List(t.Ports) + "."
	}
	at := slices.IndexFunc(t.journal, func(e entry) bool { return e.Step == t.Step && e.Topology != nil })
	if at < 0 {
		return x, nil
	}
	node, err := wire.UnmarshalTopology(t.journal[at].Topology.Node)
	if err != nil {
		return x, nil //nolint:nilerr // the summary still holds
	}
	x.NUMA = append(x.NUMA, node.NUMAOf(t.CPUs)...)
	ports := slices.DeleteFunc(node.Ports(), func(port topology.PortRef) bool { return device != "" && !port.Matches(device) })
	if device != "" && len(ports) == 0 {
		return nil, fault.NotFound.Errorf("%s has no device or port named %q; it has %s", t.host, device, node.PortList())
	}
	usable := topology.PortNames(placement.Usable(node))
	for _, port := range ports {
		reason, detail := placement.Chosen, "The task could use it."
		switch {
		case !port.Alive():
			reason, detail = placement.Down, "It was down."
		case port.Drain != nil && port.Drain.Reason != "":
			reason, detail = placement.Drained, fmt.Sprintf("It was drained (%q).", port.Drain.Reason)
		case port.Drain != nil:
			reason, detail = placement.Drained, "It was drained."
		case port.ExcludedBy != "":
			reason, detail = placement.Excluded, "It was excluded by "+port.ExcludedBy+"."
		case !slices.Contains(usable, port.Name()):
			reason, detail = placement.Excluded, "It is no port for jobs."
		case t.Outcome == rank.Spread && !slices.Contains(slices.Concat(t.Ports, t.Spare), port.Name()):
			continue
		}
		x.Ports = append(x.Ports, explain.Port{Name: port.Name(), PCI: port.PCI, Reason: reason, Distance: topology.UnknownDistance, Detail: detail})
	}
	return x, nil
}

// addOtherHosts gives the reasons that come from the job's other hosts, which the plan of this one does not know.
func (t *taskRecord) addOtherHosts(port *explain.Port) {
	switch {
	case slices.Contains(t.Spare, port.Name):
		port.Reason, port.Fix = placement.Chosen, ""
		port.Detail = "The task kept " + port.Name + " beside its own ports, as another host of the job might have no other way to reach it. " +
			"It would not if every host ran 'railyard agent', or if the site file excluded the port."
	case slices.Contains(t.Unshared, port.Name):
		port.Reason, port.Fix = placement.OtherFabric, "If it reaches the other hosts, name its fabric in the site file."
		port.Detail = port.Name + " is not on a fabric that all of the job's hosts have."
	}
}
