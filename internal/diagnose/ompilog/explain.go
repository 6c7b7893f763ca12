package ompilog

import (
	"context"
	"fmt"
	"slices"

	"github.com/railyard-hpc/railyard/internal/text/phrase"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/cpuset"
)

// Explanation is the verdict on a whole run.
type Explanation struct {
	Summary      string `json:"summary"`
	BindingsFrom Source `json:"bindings_from"`
	Ranks        []Rank `json:"ranks,omitempty"`
	// Command is the line to run instead. Whoever renders Plan sets it.
	Command string `json:"command"`
	// Plan has the ranks on the CPUs that they had.
	Plan *placement.Plan `json:"-"`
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
}

// Explain judges each rank of a log. job fills in what the log leaves out; its
// hosts and its size may be left zero if the log names hosts.
func Explain(ctx context.Context, log *Log, job placement.Job, nodes Nodes) (*Explanation, error) {
	places, err := log.places(ctx, job, nodes)
	if err != nil {
		return nil, err
	}
	result, err := mapped(places, nodes)
	if err != nil {
		return nil, err
	}
	plan, err := placement.SolveMapped(ctx, result, job.Options)
	if err != nil {
		return nil, err
	}
	e := &Explanation{Plan: plan, BindingsFrom: places[0].source, Ranks: make([]Rank, 0, len(places))}
	// Ranks in the same seat of like hosts mostly say the same, and then share one verdict.
	type situation struct {
		seat   *placement.Seat
		source Source
		said   string
	}
	judged := map[situation]Rank{}
	for rank := range plan.Ranks() {
		s := places[rank.Number]
		key := situation{rank.Seat, s.source, s.process.said()}
		verdict, known := judged[key]
		if !known {
			devices, err := devicesOf(rank, s.process)
			if err != nil {
				return nil, err
			}
			verdict = Rank{CPUs: rank.CPUs, BindingFrom: s.source, Judgement: judge(devices, s), Devices: devices, Planned: rank.Layout.PortNames(rank.Seat)}
			judged[key] = verdict
		}
		if s.source != e.BindingsFrom {
			e.BindingsFrom = FromBoth
		}
		verdict.Number, verdict.Host = rank.Number, rank.Host
		e.Ranks = append(e.Ranks, verdict)
	}
	e.Summary = e.tally() + " " + bindingsSentence(e.BindingsFrom) + byPIDSentence(places)
	if !slices.ContainsFunc(places, func(s rankPlace) bool { return !s.guessed }) {
		e.Summary = "The log has no bindings, so railyard cannot tell whether Open MPI was right."
	}
	return e, nil
}

func (e *Explanation) tally() string {
	counts := map[Verdict]int{}
	for _, rank := range e.Ranks {
		counts[rank.Verdict]++
	}
	text := fmt.Sprintf("Open MPI was right for %d and wrong for %d of %s", counts[Right], counts[Wrong], phrase.Count(len(e.Ranks), "rank"))
	if counts[Uncertain] > 0 {
		text += fmt.Sprintf("; %d cannot be judged", counts[Uncertain])
	}
	return text + "."
}

func bindingsSentence(source Source) string {
	switch source {
	case FromLog:
		return "Bindings come from the log."
	case FromFlags:
		return "The log has no bindings, so they come from --np, --map-by and --bind-to."
	default:
		return "Bindings come from the log where it has them, and otherwise from --np, --map-by and --bind-to."
	}
}

func byPIDSentence(places []rankPlace) string {
	var ranks []int
	for number, s := range places {
		if s.byPID {
			ranks = append(ranks, number)
		}
	}
	if ranks == nil {
		return ""
	}
	return fmt.Sprintf(" Lines without a rank were given to ranks %.200s in order of process ID; --tag-output would make that certain.", phrase.Ranges(ranks))
}
