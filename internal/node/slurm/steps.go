package slurm

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"slices"
	"syscall"

	"github.com/railyard-hpc/railyard/internal/diagnose/libraryrules"
	"github.com/railyard-hpc/railyard/internal/node/rank"
	"github.com/railyard-hpc/railyard/internal/registry"
)

// maxStepsBytes is room for a thousand steps of one job at once.
const maxStepsBytes = 1 << 20

// runningStep is an entry of a job's steps file.
type runningStep struct {
	Step string `json:"step"`
	// PID is the process of the task that came first, or 0 if Slurm did not say.
	PID int `json:"pid"`
	// Found is the load on the ports when that task came. All the step's tasks plan with it, so that their plans agree.
	Found rank.Load `json:"found"`
	// Adds is the step's own load. ByExec is set if 'railyard exec' chose it, and not the task prolog.
	Adds   rank.Load `json:"adds"`
	ByExec bool      `json:"by_exec,omitempty"`
}

// hasEnded asks the kernel, as no hook runs at a step's end. Signal 0 sends
// nothing, and works where /proc hides the processes of other users.
func (s runningStep) hasEnded() bool {
	return s.PID > 0 && errors.Is(syscall.Kill(s.PID, 0), syscall.ESRCH)
}

func (j jobDir) steps() (steps []runningStep) {
	if json.Unmarshal(j.tail(stepsFile, maxStepsBytes), &steps) != nil {
		return nil
	}
	return steps
}

// load returns the traffic of all the steps that run on the node.
func (s Spool) load() rank.Load {
	load := rank.Load{}
	jobs, _ := s.jobs(liveJobs) // jobs that cannot be seen cannot be avoided
	for _, job := range jobs {
		for _, step := range slices.DeleteFunc(job.steps(), runningStep.hasEnded) {
			load.Add(step.Adds)
		}
	}
	return load
}

// lock makes the tasks of all jobs take turns. If that fails they go on, and are only balanced less well.
func (s Spool) lock() (unlock func()) {
	dir, err := os.Open(s.path(liveJobs))
	if err != nil || !rank.Lock(dir) {
		return func() {}
	}
	return func() { dir.Close() }
}

// withLoad calls decide with the load that a step is to plan with, and notes the load that the step adds.
// The step's first task does both under the lock, so that steps that start together see each other.
func (s Spool) withLoad(job jobDir, mine runningStep, decide func(rank.Load) rank.Decision) {
	find := func() (step runningStep, joined bool) {
		steps := job.steps()
		if at := slices.IndexFunc(steps, func(other runningStep) bool { return other.Step == mine.Step }); at >= 0 {
			// What exec chooses replaces the task prolog's choice.
			return steps[at], steps[at].ByExec || !mine.ByExec
		}
		return runningStep{}, false
	}
	step, joined := find()
	if !joined {
		unlock := s.lock()
		if step, joined = find(); !joined {
			defer unlock()
			if mine.Found = step.Found; step.Step == "" {
				mine.Found = s.load()
			}
			mine.Adds = rank.Load{}
			job.saveStep(mine, decide(mine.Found))
			return
		}
		unlock()
	}
	// Where the first task could plan only for itself, each later one adds its own load.
	if d := decide(step.Found); d.Incomplete && step.ByExec == mine.ByExec {
		defer s.lock()()
		if step, joined = find(); joined && step.Adds != nil {
			job.saveStep(step, d)
		}
	}
}

// saveStep adds a decision to a step's entry, and to the job's claim.
func (j jobDir) saveStep(step runningStep, d rank.Decision) {
	step.Adds.Add(d.Load)
	others := slices.DeleteFunc(j.steps(), func(other runningStep) bool { return other.Step == step.Step || other.hasEnded() })
	j.overwrite(stepsFile, append(others, step))

	c := parseClaim(j.tail(claimFile, registry.MaxClaimBytes))
	switch {
	case d.Outcome == rank.Spread:
		c = claim{Outcome: d.Outcome, Observed: d.Observed}
		if !d.Incomplete {
			c.Gain = libraryrules.GainOverUCX(d.Plan)
		}
		if !d.Observed {
			c.Ports = slices.Sorted(maps.Keys(step.Adds))
		}
	case c.Outcome != rank.Spread && (c.Outcome == "" || d.Outcome != rank.OneHost):
		c.Outcome = d.Outcome
	}
	j.overwrite(claimFile, c)
}

// claim sums up a job on one node, for lists of jobs, which do not read journals.
type claim struct {
	// Ports holds those of the latest step that was spread.
	Ports []string `json:"ports"`
	// Outcome is Spread if any step was. Otherwise it is the latest step's, passing over steps on one host.
	Outcome rank.Outcome `json:"outcome,omitempty"`
	// Observed is set if that step was only observed. Gain is its libraryrules.GainOverUCX, or 0 if unknown.
	Observed bool    `json:"observed,omitempty"`
	Gain     float64 `json:"gain,omitempty"`
}

// parseClaim returns an empty claim for text that is none.
func parseClaim(data []byte) claim {
	var c claim
	if line, _, _ := bytes.Cut(data, []byte("\n")); json.Unmarshal(line, &c) != nil {
		return claim{}
	}
	if len(c.Ports) > 0 {
		c.Outcome = cmp.Or(c.Outcome, rank.Spread) // the first release recorded only the ports
	}
	return c
}
