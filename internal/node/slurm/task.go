package slurm

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/client/launch"
	"github.com/railyard-hpc/railyard/internal/node/rank"
	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// The variables by which a job steers the hook.
const (
	policyVariable       = "RAILYARD_POLICY"
	portsPerRankVariable = "RAILYARD_PORTS_PER_RANK"
	remoteFactorVariable = "RAILYARD_REMOTE_FACTOR"
	libraryVariable      = "RAILYARD_MPI"
)

// Task is one run of the task prolog, as the job's user. It calls no server.
type Task struct {
	Spool
	// Root is the / of the node's hardware.
	Root string
	// Given, if set, takes the snapshot's place, for an admin who tries the hook by hand.
	// That one is told why nothing is exported, as there may be no journal to say so.
	Given  func() (*topology.Node, error)
	Getenv func(string) string
	// CPUs is the task's real binding.
	CPUs cpuset.Set
	// Library stands unless the job names another.
	Library launch.Library
	// MeetingPlace is rank.Request's Dir.
	MeetingPlace string
}

// Prolog returns the lines for Slurm to read, and notes the outcome in the job's journal.
func (t Task) Prolog(ctx context.Context) (string, error) {
	id, err := jobOf(t.Getenv)
	if err != nil {
		return "", err
	}
	// A task that calls srun hands on what the hook chose for it, which is for another node.
	stale := Inherited(t.Getenv)
	t.Getenv = stale.Hide(t.Getenv)
	d := decision{Task: t, job: t.job(liveJobs, id), entry: entry{Step: batchStep, CPUs: t.CPUs}}
	if d.entry.Outcome, err = d.decide(ctx); err != nil {
		d.job.record(entry{Step: d.entry.Step, Rank: d.entry.Rank, Local: d.entry.Local, CPUs: t.CPUs, Outcome: Failed, Note: "Its log says: " + err.Error()})
		return "", err
	}
	variables := launch.YieldTo(d.configured, d.variables)
	if len(variables) < len(d.variables) {
		var theirs []string
		for _, v := range d.variables {
			if !slices.Contains(variables, v) {
				theirs = append(theirs, v.Name)
			}
		}
		d.entry.Note = "The user or the site has chosen that library's devices, so the hook did not set " + strings.Join(theirs, ", ") + "."
	}
	if d.entry.Local == 0 && d.node != nil {
		d.entry.Scene = newScene(d.node, d.id.LocalSize, d.options, d.left)
	}
	d.job.record(d.entry)
	lines := exportLines(stale, variables, d.allowed)
	if lines == "" && t.Given != nil {
		return "", errors.New(string(d.entry.Outcome) + ": " + d.entry.detail())
	}
	return lines, nil
}

// decision is what a task has worked out so far.
type decision struct {
	Task
	job     jobDir
	entry   entry
	id      rank.Identity
	options placement.Options
	// configured is Getenv, with what the libraries' files set.
	configured func(string) string
	node       *topology.Node
	usable     []topology.PortRef
	left       map[string]registry.JobID

	variables []launch.Variable
	// allowed names the ports that the step may use.
	allowed []string
}

// decide goes through the reasons not to narrow a task, the cheapest to find first.
func (d *decision) decide(ctx context.Context) (outcome Outcome, err error) {
	d.configured = d.Getenv
	// Slurm gives the batch script no number, a negative one, or one just below 2^32.
	step := cmp.Or(d.Getenv("SLURM_STEP_ID"), d.Getenv("SLURM_STEPID"))
	if _, err := strconv.ParseInt(step, 10, 64); step != "" && err != nil {
		return Failed, fault.BadInput.Errorf("SLURM_STEP_ID is %.40q, which is no step", step)
	}
	if stepNumber(step) < 0 {
		return BatchScript, nil
	}
	d.entry.Step = step
	if err := d.identify(); err != nil {
		return Failed, err
	}
	switch {
	case d.Getenv("SLURM_GTIDS") == "0" && d.id.Local == 0 && d.id.LocalSize > 1:
		// A script that a task submitted has that step's variables, but a list of tasks of its own.
		d.entry.Step = batchStep
		return BatchScript, nil
	case strings.EqualFold(d.Getenv(policyVariable), "off"):
		return OptedOut, nil
	case d.id.Size == d.id.LocalSize || d.Getenv("SLURM_STEP_NUM_NODES") == "1":
		return OneHost, nil
	}
	if err := d.readWishes(); err != nil {
		return Failed, err
	}
	if d.configured = rank.Configured(d.Getenv, d.Root); leavesOutVerbs(d.configured("UCX_TLS")) {
		return NoVerbs, nil
	}
	if d.node, err = d.readNode(); err != nil {
		return Failed, err
	}
	if d.usable = placement.Usable(d.node); len(d.usable) == 0 {
		return NoPort, nil
	}
	return d.narrow(ctx)
}

func (t Task) readNode() (*topology.Node, error) {
	if t.Given != nil {
		return t.Given()
	}
	return t.Node(t.Root)
}

// identify reads Slurm's variables only, whatever another launcher has left in the environment.
func (d *decision) identify() (err error) {
	d.id, err = rank.IdentifyInStep(d.Getenv)
	d.entry.Rank, d.entry.Local = d.id.Rank, d.id.Local
	switch {
	case err != nil:
	case strings.Contains(d.Getenv("SLURM_CPU_BIND_TYPE"), "none"):
		// Unbound tasks all have the job's CPUs, which may be a part of the node.
		d.id.Bindings = slices.Repeat([]cpuset.Set{d.CPUs}, d.id.LocalSize)
	case d.Given != nil && d.id.Bindings != nil && !slices.ContainsFunc(d.id.Bindings, d.CPUs.Equal):
		// Nobody can bind a process to the CPUs of another machine.
		d.CPUs, d.entry.CPUs = d.id.Bindings[d.id.Local], d.id.Bindings[d.id.Local]
	}
	return err
}

func (d *decision) readWishes() (err error) {
	if text := d.Getenv(policyVariable); text != "" {
		if d.options.Policy, err = placement.ParsePolicy(strings.ToLower(text)); err != nil {
			return fault.Invalid.Errorf("%s is %.40q; use auto, local, nearest or off", policyVariable, text)
		}
	}
	if text := d.Getenv(portsPerRankVariable); text != "" && text != "auto" {
		if d.options.PortsPerRank, err = strconv.Atoi(text); err != nil || d.options.PortsPerRank < 1 {
			return fault.Invalid.Errorf("%s is %.40q; give a number of 1 or more, or auto", portsPerRankVariable, text)
		}
	}
	if text := d.Getenv(remoteFactorVariable); text != "" {
		if d.options.RemoteFactor, err = placement.ParseRemoteFactor(text); err != nil {
			return fault.Invalid.Errorf("%s is %.40q; %w", remoteFactorVariable, text, err)
		}
	}
	if text := d.Getenv(libraryVariable); text != "" {
		if d.Library, err = launch.ParseLibrary(text); err != nil {
			return fault.Invalid.Errorf("%s is %.40q; %w", libraryVariable, text, err)
		}
	}
	return nil
}

func (d *decision) settings() launch.Settings { return launch.Settings{Library: d.Library} }
