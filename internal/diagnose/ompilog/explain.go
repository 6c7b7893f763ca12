package ompilog

import (
	"context"
	"fmt"
	"slices"

	"github.com/railyard-hpc/railyard/internal/text/phrase"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Explanation is the verdict on a whole run.
type Explanation struct {
	Summary      string  `json:"summary"`
	BindingsFrom Source  `json:"bindings_from"`
	Ranks        []*Rank `json:"ranks,omitempty"`
	// Command is the line to run instead. Whoever renders Plan sets it.
	Command string `json:"command"`
	// Plan has the ranks on the CPUs that they had.
	Plan *placement.Plan `json:"-"`

	// allRight is of the whole run, also when Ranks is cut to one.
	allRight bool
}

// Rank is the verdict on one rank, with the facts behind it.
type Rank struct {
	Number      int        `json:"rank"`
	Host        string     `json:"host"`
	CPUs        cpuset.Set `json:"cpus"`
	BindingFrom Source     `json:"binding_from"`
	Judgement
	Devices []Device `json:"devices"`
	// Planned holds the ports that railyard gives the rank.
	Planned []string `json:"planned_ports"`

	logged rank
	// guessed is set when the binding is only what Open MPI would do by default.
	bound, guessed bool
}

func hostOf(r *Rank) string { return r.Host }

// Explain judges each rank of a log. job fills in what the log leaves out; its
// hosts and its size may be left zero if the log names hosts.
func Explain(ctx context.Context, log *Log, job placement.Job, nodes Nodes) (*Explanation, error) {
	ranks, err := log.place(ctx, job, nodes)
	if err != nil {
		return nil, err
	}
	mapped, err := bindAll(ranks, nodes)
	if err != nil {
		return nil, err
	}
	plan, err := placement.SolveMapped(ctx, mapped, job.Options)
	if err != nil {
		return nil, err
	}
	e := &Explanation{Plan: plan, BindingsFrom: ranks[0].BindingFrom, Ranks: ranks}
	for planned := range plan.Ranks() {
		r := ranks[planned.Number]
		if r.Devices, err = devicesOf(planned, r.logged.process); err != nil {
			return nil, err
		}
		r.Judgement, r.Planned = r.judge(), planned.Layout.PortNames(planned.Seat)
		if r.guessed {
			r.forgetGuess()
		}
		if r.BindingFrom != e.BindingsFrom {
			e.BindingsFrom = FromBoth
		}
	}
	e.Summary, e.allRight = e.summary(), !slices.ContainsFunc(ranks, func(r *Rank) bool { return r.Verdict != Right })
	return e, nil
}

// forgetGuess takes out all that follows from a guessed binding, so that nobody takes it for a fact.
func (r *Rank) forgetGuess() {
	r.CPUs, r.Planned = cpuset.Set{}, []string{}
	for i := range r.Devices {
		r.Devices[i].Distance = topology.UnknownDistance
	}
}

func (e *Explanation) summary() string {
	if !slices.ContainsFunc(e.Ranks, func(r *Rank) bool { return !r.guessed }) {
		return "The log has no bindings, so railyard cannot tell whether Open MPI was right."
	}
	counts := map[Verdict]int{}
	var byPID []int
	for _, r := range e.Ranks {
		if counts[r.Verdict]++; r.logged.process != nil && r.logged.process.rank == noRank {
			byPID = append(byPID, r.Number)
		}
	}
	text := fmt.Sprintf("Open MPI was right for %d and wrong for %d of %s", counts[Right], counts[Wrong], phrase.Count(len(e.Ranks), "rank"))
	if counts[Uncertain] > 0 {
		text += fmt.Sprintf("; %d cannot be judged", counts[Uncertain])
	}
	text += ". " + map[Source]string{
		FromLog:   "Bindings come from the log.",
		FromFlags: "The log has no bindings, so they come from --np, --map-by and --bind-to.",
		FromBoth:  "Bindings come from the log where it has them, and otherwise from --np, --map-by and --bind-to.",
	}[e.BindingsFrom]
	if byPID != nil {
		text += fmt.Sprintf(" Lines without a rank were given to ranks %.200s in order of process ID; --tag-output would make that certain.", phrase.Ranges(byPID))
	}
	return text
}
