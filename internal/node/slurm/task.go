package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/railyard-hpc/railyard/internal/node/rank"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Task is a process of a Slurm job that chooses its ports, as the job's user. It calls no server.
type Task struct {
	Spool
	// Root is the / of the node's hardware.
	Root   string
	Getenv func(string) string
}

// TaskProlog is one run of Slurm's TaskProlog.
type TaskProlog struct {
	Task
	// CPUs is the task's real binding, and LedgerDir is rank.Request's.
	CPUs      cpuset.Set
	LedgerDir string
	// Given, if set, takes the snapshot's place, for an admin who tries the hook by hand.
	// Run then returns as an error why nothing is exported, as there may be no journal to say so.
	Given func() (*topology.Node, error)
	// Warning is Node's.
	Warning error
}

// Exec is rank.Decide for 'railyard exec' inside a job, with what the job's prolog learnt.
// Under srun it also heeds the other steps, and records its decision in place of the task prolog's.
func (t Task) Exec(ctx context.Context, r rank.Request) (rank.Decision, error) {
	id, _ := jobOf(t.Getenv) // without a lease, it just knows less
	job := t.leaseOf(id)
	job.inform(&r)
	r.Root = t.Root
	step, err := t.step()
	if r.Launcher != rank.Srun || err != nil || step == batchStep {
		return rank.Decide(ctx, r)
	}
	r.Job += " exec" // the task prologs of the step have a ledger too
	d, err := t.decide(ctx, job, step, r, "")
	if d.Outcome == rank.Spread {
		job.record(newEntry(step, r, d, "'railyard exec' chose them."))
	}
	return d, err
}

// inform adds what the server told the prolog about the job's other hosts.
func (j jobDir) inform(r *rank.Request) {
	g, _ := j.grant() // without one, nothing is known of them
	if r.Reach = g.Reach; len(g.Miscabled) == 0 || r.Node == nil {
		return
	}
	r.Node = r.Node.WithOwnCards()
	for _, port := range r.Node.Ports() {
		if slices.Contains(g.Miscabled, port.Name()) {
			port.ExcludedBy = cmp.Or(port.ExcludedBy, "the server, as it is cabled to another subnet than this rail on like hosts")
		}
	}
}

// decide chooses for a task of a step, amid the node's other steps. A reason to decline settles the outcome.
func (t Task) decide(ctx context.Context, job jobDir, step string, r rank.Request, decline rank.Outcome) (d rank.Decision, err error) {
	pid, _ := strconv.Atoi(t.Getenv("SLURM_TASK_PID")) // without it, the step counts until its job ends
	t.withLoad(job, runningStep{Step: step, PID: pid, ByExec: !r.Unasked}, func(load rank.Load) rank.Decision {
		if decline != "" {
			d = rank.Decline(r, decline)
			return d
		}
		r.Load = load
		d, err = rank.Decide(ctx, r)
		return d
	})
	return d, err
}

// step returns the step's number, or batchStep.
func (t Task) step() (string, error) {
	step := cmp.Or(t.Getenv("SLURM_STEP_ID"), t.Getenv("SLURM_STEPID"))
	if _, err := strconv.ParseInt(step, 10, 64); step != "" && err != nil {
		return batchStep, fault.BadInput.Errorf("SLURM_STEP_ID is %.40q, which is no step", step)
	}
	// Slurm gives the batch script no number, a negative one, or one just below 2^32.
	if stepNumber(step) < 0 {
		return batchStep, nil
	}
	return step, nil
}

// identify reads Slurm's variables only, whatever another launcher has left in the environment.
func (t TaskProlog) identify(r *rank.Request) (step string, err error) {
	if step, err = t.step(); step == batchStep {
		return step, err
	}
	if r.Identity, err = rank.IdentifyInStep(t.Getenv); err != nil {
		return step, err
	}
	if t.Getenv("SLURM_GTIDS") == "0" && r.Local == 0 && r.LocalSize > 1 {
		// A script that a task submitted has that step's variables, but a list of tasks of its own.
		return batchStep, nil
	}
	if t.Given != nil && r.Bindings != nil && !slices.ContainsFunc(r.Bindings, r.CPUs.Equal) {
		// An admin cannot bind the hook to the CPUs of another machine.
		r.CPUs = r.Bindings[r.Local]
	}
	return step, nil
}

// Run returns the lines for Slurm to read, and records the decision in the job's journal.
func (t TaskProlog) Run(ctx context.Context) (string, error) {
	id, err := jobOf(t.Getenv)
	if err != nil {
		return "", err
	}
	// A task that calls srun hands on what the hook chose for it, which may be for another node.
	inherited := Inherited(t.Getenv)
	t.Getenv = inherited.Undo(t.Getenv)
	job := t.leaseOf(id)
	r := rank.Request{Host: t.Host, Root: t.Root, CPUs: t.CPUs, Configured: rank.Configured(t.Getenv, t.Root), Unasked: true, LedgerDir: t.LedgerDir}
	step, err := t.identify(&r)
	errWishes := r.Read(t.Getenv, rank.Srun)
	if err == nil && !r.Off {
		r.Node, err = t.node()
	}
	job.inform(&r)

	d := rank.Decision{Outcome: rank.Failed}
	if err == nil {
		d, err = t.decide(ctx, job, step, r, whyDecline(step, r, errWishes))
	}
	// mpirun's daemon is the only task of its node. A node that is given by hand need not have this machine's interfaces.
	if step == batchStep || r.LocalSize == 1 && t.Given == nil {
		t.keepTCP(r, d.Variables)
	}
	if step == batchStep && len(d.Variables) > 0 && (t.Getenv("SLURM_JOB_NUM_NODES") != "1" || t.Getenv("SLURM_HET_SIZE") != "") {
		d.Variables, err = t.libraryFiles(job, d.Variables)
	}
	// What is the same on every node is for the job's first task to say, and the rest for each node's.
	forJob, forNode := messages(t.Warning, errWishes), append(messages(err), d.Notices...)
	e := newEntry(step, r, d, slices.Concat(forJob, forNode)...)
	lines := exportLines(inherited, d.Variables, t.Getenv)
	if t.Given != nil && lines == "" {
		job.record(e)
		return "", errors.New(string(e.Outcome) + ": " + e.detail())
	}
	if r.Rank == 0 {
		forNode = append(forJob, forNode...)
	}
	for _, message := range forNode {
		if r.Local == 0 && !job.hasPrinted(message) {
			// Slurm drops a task prolog's standard error.
			lines += fmt.Sprintf("print railyard on %s: %s\n", t.Host, message)
			e.Printed = append(e.Printed, message)
		}
	}
	job.record(e)
	return lines, nil
}

// whyDecline returns the reason not to spread a task that package rank cannot see, or "".
func whyDecline(step string, r rank.Request, errWishes error) rank.Outcome {
	switch {
	case step == batchStep:
		return rank.BatchScript
	case errWishes != nil && !r.Off:
		return rank.Failed
	}
	return ""
}

func (t TaskProlog) node() (*topology.Node, error) {
	if t.Given != nil {
		return t.Given()
	}
	return t.Node(t.Root)
}

// messages turns errors into sentences of one line each.
func messages(errs ...error) (sentences []string) {
	for _, err := range errs {
		if err != nil {
			sentences = append(sentences, oneLine(err).Error()+".")
		}
	}
	return sentences
}
