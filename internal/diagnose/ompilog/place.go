package ompilog

import (
	"cmp"
	"context"
	"fmt"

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

// rankPlace is where one rank ran, and what it said there.
type rankPlace struct {
	host string
	mapping.Binding
	source  Source
	process *process
	// guessed is set when the binding is only what Open MPI would do by default.
	guessed bool
	// byPID is set when only the order of process IDs ties the process to this rank.
	byPID bool
}

// places finds where every rank ran: as the log says, and otherwise as the job's flags do.
func (l *Log) places(ctx context.Context, job placement.Job, nodes Nodes) ([]rankPlace, error) {
	size := max(job.Mapping.Ranks, len(job.Mapping.Rankfile))
	if size == 0 {
		size = l.size()
	}
	if size < l.size() {
		return nil, fault.Invalid.Errorf("the log shows at least %d ranks, but the job has %d; give --np as the job had it, or leave it out", l.size(), size)
	}
	job.Mapping.Ranks = size
	if len(job.Hosts) == 0 {
		job.Hosts = l.hostsFor(size)
	}
	hostNamed := hostNames(job.Hosts)
	places, err := l.startingPlaces(ctx, job, hostNamed, nodes)
	if err != nil {
		return nil, err
	}
	for number := range places {
		if r := l.ranks[number]; r != nil {
			if err := places[number].correct(number, r, hostNamed[topology.WithoutDomain(r.host)], nodes); err != nil {
				return nil, err
			}
		}
	}
	l.placeUnranked(places, hostNamed)
	for i := range places {
		if s := &places[i]; s.process != nil && s.process.unbound && s.source == FromFlags {
			if err := s.bind(i, binding{}, nodes); err != nil {
				return nil, err
			}
		}
	}
	return places, nil
}

// hostsFor returns the log's hosts for a job of that size. Where the log leaves ranks out, they are spread evenly.
func (l *Log) hostsFor(size int) []mapping.Host {
	hosts, shown := l.hosts(), 0
	for _, host := range hosts {
		shown += host.Slots
	}
	for i := range hosts {
		switch {
		case len(hosts) == 1:
			hosts[i].Slots = 0
		case shown != size:
			hosts[i].Slots = (size + len(hosts) - 1) / len(hosts)
		}
	}
	return hosts
}

// hostNames finds a job's host by its short name, as a log and the flags may differ in the domain.
func hostNames(hosts []mapping.Host) map[string]string {
	names := make(map[string]string, len(hosts))
	for _, host := range hosts {
		names[topology.WithoutDomain(host.Name)] = host.Name
	}
	return names
}

// startingPlaces maps the job by its flags, unless the log places every rank itself.
func (l *Log) startingPlaces(ctx context.Context, job placement.Job, hostNamed map[string]string, nodes Nodes) ([]rankPlace, error) {
	placed := 0
	for _, r := range l.ranks {
		if r.binding != nil && hostNamed[topology.WithoutDomain(r.host)] != "" {
			placed++
		}
	}
	if placed == job.Mapping.Ranks {
		return make([]rankPlace, placed), nil
	}
	hardware := make([]*topology.Node, len(job.Hosts))
	for i, host := range job.Hosts {
		var err error
		if hardware[i], err = nodes(host.Name); err != nil {
			return nil, err
		}
	}
	plan, err := placement.Solve(ctx, job, hardware)
	if err != nil {
		return nil, fmt.Errorf("the log does not give every rank's binding, and the job's flags cannot either: %w", err)
	}
	places := make([]rankPlace, 0, plan.Size())
	guessed := job.Mapping.MapBy.Object == mapping.Default && job.Mapping.BindTo.Object == mapping.Default && job.Mapping.Rankfile == nil
	for rank := range plan.Ranks() {
		places = append(places, rankPlace{host: rank.Host, Binding: rank.Binding, source: FromFlags, guessed: guessed})
	}
	return places, nil
}

// correct puts what the log says of a rank in place of what the flags do.
// host is empty when the job knows the log's host by another name.
func (s *rankPlace) correct(number int, r *rank, host string, nodes Nodes) error {
	s.process = r.process
	if host != "" && host != s.host {
		if r.binding == nil {
			return fault.Invalid.Errorf("the log has rank %d on %s, but the flags put it on %s; give --hosts and --map-by as the job had them, "+
				"or run it again with --report-bindings", number, host, s.host)
		}
		s.host = host
	}
	if r.binding == nil {
		return nil
	}
	return s.bind(number, *r.binding, nodes)
}

func (s *rankPlace) bind(number int, b binding, nodes Nodes) error {
	node, err := nodes(s.host)
	if err != nil {
		return err
	}
	s.source, s.guessed, s.Binding = FromLog, false, mapping.Binding{CPUs: node.Allowed}
	if b.unbound() {
		return nil
	}
	if s.Binding = (mapping.Binding{CPUs: b.on(node), Bound: true}); s.CPUs.IsEmpty() {
		return fault.BadInput.Errorf("the log's binding of rank %d does not fit %s (sockets: %d, cores: %d); %s",
			number, s.host, len(node.Sockets), len(node.Cores), giveTopology)
	}
	return nil
}

const giveTopology = "name the machine that ran the job with --topology, --root or --server"

// placeUnranked pairs a host's processes that never logged a rank with its ranks that have no
// process yet, if there are as many of each. A launcher starts ranks in order, so their process IDs rise.
func (l *Log) placeUnranked(places []rankPlace, hostNamed map[string]string) {
	silent, unranked := map[string][]int{}, map[string][]*process{}
	for number, s := range places {
		if s.process == nil {
			silent[s.host] = append(silent[s.host], number)
		}
	}
	renamed := map[string]string{}
	for number, r := range l.ranks {
		if hostNamed[topology.WithoutDomain(r.host)] == "" && number < len(places) {
			renamed[r.host] = max(renamed[r.host], places[number].host)
		}
	}
	for _, stray := range l.unranked {
		if stray.pid != 0 {
			host := cmp.Or(hostNamed[topology.WithoutDomain(stray.host)], renamed[stray.host])
			unranked[host] = append(unranked[host], stray)
		}
	}
	for host, processes := range unranked {
		if len(processes) == len(silent[host]) {
			for i, number := range silent[host] {
				places[number].process, places[number].byPID = processes[i], true
			}
		}
	}
}

// mapped writes places in the planner's compact form.
func mapped(places []rankPlace, nodes Nodes) (*mapping.Result, error) {
	var ranksOn lists.Groups[string, int]
	for number, s := range places {
		ranksOn.Add(s.host, number)
	}
	var placed mapping.Placed
	for host, numbers := range ranksOn.All() {
		node, err := nodes(host)
		if err != nil {
			return nil, err
		}
		shape, ranks := mapping.Shape{Node: node, CPUs: node.CPUs()}, mapping.Ranks{}
		for _, number := range numbers {
			shape.Bindings, ranks = append(shape.Bindings, places[number].Binding), ranks.Append(number)
		}
		placed.Add(host, shape, ranks)
	}
	return placed.Result(), nil
}
