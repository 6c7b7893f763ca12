package ompilog

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Nodes returns the hardware of a host. Like hosts should share one value.
type Nodes func(host string) (*topology.Node, error)

// Source says where a binding is known from.
type Source string

// The sources. FromBoth describes only a whole job.
const (
	FromLog   Source = "log"
	FromFlags Source = "flags"
	FromBoth  Source = "both"
)

const giveTopology = "name the machine that ran the job with --topology, --root or --server"

// place finds where every rank ran: as the log says, and otherwise as the job's flags do.
func (l *Log) place(ctx context.Context, job placement.Job, nodes Nodes) ([]*Rank, error) {
	job.Mapping.Ranks = cmp.Or(max(job.Mapping.Ranks, len(job.Mapping.Rankfile)), l.size())
	if job.Mapping.Ranks < l.size() {
		return nil, fault.Invalid.Errorf("the log shows at least %d ranks, but the job has %d; give --np as the job had it, or leave it out", l.size(), job.Mapping.Ranks)
	}
	if len(job.Hosts) == 0 {
		job.Hosts = l.hosts(job.Mapping.Ranks)
	}
	// A log and the flags may differ in the domain. jobHost is empty for a host that the job knows by another name.
	byShortName := map[string]string{}
	for _, host := range job.Hosts {
		byShortName[topology.WithoutDomain(host.Name)] = host.Name
	}
	jobHost := func(logged string) string { return byShortName[topology.WithoutDomain(logged)] }
	ranks, err := l.placeByFlags(ctx, job, jobHost, nodes)
	if err != nil {
		return nil, err
	}
	for number, r := range ranks {
		logged := cmp.Or(l.ranks[number], &rank{})
		host := cmp.Or(jobHost(logged.host), r.Host)
		if host != r.Host && logged.binding == nil {
			return nil, fault.Invalid.Errorf("the log has rank %d on %s, but the flags put it on %s; give --hosts and --map-by as the job had them, "+
				"or run it again with --report-bindings", number, host, r.Host)
		}
		r.Number, r.Host, r.logged = number, host, *logged
	}
	l.matchByPID(ranks, jobHost)
	return ranks, nil
}

// placeByFlags maps the job by its flags, unless the log places every rank itself.
func (l *Log) placeByFlags(ctx context.Context, job placement.Job, jobHost func(string) string, nodes Nodes) (ranks []*Rank, err error) {
	placed := 0
	for _, r := range l.ranks {
		if r.binding != nil && jobHost(r.host) != "" {
			placed++
		}
	}
	if placed == job.Mapping.Ranks {
		for range placed {
			ranks = append(ranks, &Rank{})
		}
		return ranks, nil
	}
	hardware := make([]*topology.Node, len(job.Hosts))
	for i, host := range job.Hosts {
		if hardware[i], err = nodes(host.Name); err != nil {
			return nil, err
		}
	}
	plan, err := placement.Solve(ctx, job, hardware)
	if err != nil {
		return nil, fmt.Errorf("the log does not give every rank's binding, and the job's flags cannot either: %w", err)
	}
	guessed := job.Mapping.MapBy.Object == mapping.Default && job.Mapping.BindTo.Object == mapping.Default && job.Mapping.Rankfile == nil
	for r := range plan.Ranks() {
		ranks = append(ranks, &Rank{Host: r.Host, CPUs: r.CPUs, BindingFrom: FromFlags, bound: r.Bound, guessed: guessed})
	}
	return ranks, nil
}

// matchByPID pairs a host's processes that never logged a rank with its ranks that have no
// process yet, if there are as many of each. A launcher starts ranks in order, so their process IDs rise.
func (l *Log) matchByPID(ranks []*Rank, jobHost func(string) string) {
	silent, unranked, alias := map[string][]*Rank{}, map[string][]*process{}, map[string]string{}
	for _, r := range ranks {
		if alias[r.logged.host] = r.Host; r.logged.process == nil {
			silent[r.Host] = append(silent[r.Host], r)
		}
	}
	for _, p := range l.processes {
		if host := cmp.Or(jobHost(p.host), alias[p.host]); p.rank == noRank && p.pid != 0 {
			unranked[host] = append(unranked[host], p)
		}
	}
	for host, processes := range unranked {
		if len(processes) == len(silent[host]) {
			slices.SortFunc(processes, func(a, b *process) int { return a.pid - b.pid })
			for i, r := range silent[host] {
				r.logged.process = processes[i]
			}
		}
	}
}

// bind puts the log's binding, if it has one, in place of the flags'.
func (r *Rank) bind(node *topology.Node) error {
	switch b, p := r.logged.binding, r.logged.process; {
	case b != nil && !b.unbound():
		r.CPUs, r.bound = b.on(node), true
	case b != nil || p != nil && p.unbound:
		r.CPUs, r.bound = node.Allowed, false
	default:
		return nil
	}
	if r.BindingFrom, r.guessed = FromLog, false; r.CPUs.IsEmpty() {
		return fault.BadInput.Errorf("the log's binding of rank %d does not fit %s (sockets: %d, cores: %d); %s",
			r.Number, r.Host, len(node.Sockets), len(node.Cores), giveTopology)
	}
	return nil
}

// bindAll binds the ranks, and returns them in the planner's compact form.
func bindAll(ranks []*Rank, nodes Nodes) (*mapping.Result, error) {
	var placed mapping.Placed
	for host, own := range lists.GroupBy(ranks, hostOf).All() {
		node, err := nodes(host)
		if err != nil {
			return nil, err
		}
		shape, numbers := mapping.Shape{Node: node, CPUs: node.CPUs()}, mapping.Ranks{}
		for _, r := range own {
			if err := r.bind(node); err != nil {
				return nil, err
			}
			shape.Bindings, numbers = append(shape.Bindings, mapping.Binding{CPUs: r.CPUs, Bound: r.bound}), numbers.Append(r.Number)
		}
		placed.Add(host, shape, numbers)
	}
	return placed.Result(), nil
}
