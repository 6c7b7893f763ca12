package registry

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/railyard-hpc/railyard/internal/diagnose/linkhealth"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/hostlist"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Node returns one host.
func (reg *Registry) Node(ctx context.Context, name string) (*topology.Host, error) {
	records, err := reg.records(ctx, []string{name})
	if err != nil {
		return nil, err
	}
	return reg.viewOne(records[0])
}

// Nodes lists the registered hosts by name. Like hosts share one Topology.
func (reg *Registry) Nodes(ctx context.Context, withAddresses bool) ([]topology.Host, error) {
	records, err := reg.Store.AllRecords(ctx)
	if err != nil {
		return nil, err
	}
	now := reg.now()
	nodes := make([]topology.Host, len(records))
	var like interner
	for i, record := range records {
		// A rule that does not fit one host must not hide the others.
		corrected, misfit := reg.correct(record)
		if misfit != nil {
			corrected = withDrains(record.Topology, record.Drains)
		}
		if corrected != record.Topology {
			corrected = like.intern(corrected)
		}
		if nodes[i] = view(record, corrected, now); misfit != nil {
			nodes[i].Misfit = strings.ToValidUTF8(misfit.Error(), "?")
		}
		if withAddresses {
			nodes[i].Addresses = record.Addresses
		}
	}
	reg.addClusterFindings(nodes)
	return nodes, ctx.Err()
}

func (reg *Registry) viewOne(record *Record) (*topology.Host, error) {
	corrected, err := reg.correct(record)
	if err != nil {
		return nil, err
	}
	node := view(record, corrected, reg.now())
	node.Addresses = record.Addresses
	return &node, nil
}

func view(record *Record, corrected *topology.Node, now time.Time) topology.Host {
	return topology.Host{
		Name:       record.Name,
		Topology:   corrected,
		ObservedAt: record.ObservedAt,
		Heartbeat:  record.Agent.Heartbeat,
		Stale:      record.stale(now),
		Board:      record.Board,
		Problems:   linkhealth.Current(record.Problems, corrected, record.Drains, now),
	}
}

// records finds every host in the store or the source, or names those that are in neither.
func (reg *Registry) records(ctx context.Context, names []string) ([]*Record, error) {
	records, err := reg.Store.Records(ctx, names)
	if err != nil {
		return nil, err
	}
	var unknown []string
	var like interner
	for i, name := range names {
		if records[i] != nil {
			continue
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if records[i], err = reg.fromSource(name, &like); err != nil {
			return nil, err
		}
		if records[i] == nil {
			unknown = append(unknown, name)
		}
	}
	if len(unknown) > 0 {
		return nil, reg.unknownHosts(unknown)
	}
	return records, nil
}

// registeredName returns the name that a host is kept under, or name itself for a new host.
func (reg *Registry) registeredName(ctx context.Context, name string) (string, error) {
	records, err := reg.Store.Records(ctx, []string{name})
	if err != nil || records[0] == nil {
		return name, err
	}
	return records[0].Name, nil
}

// nameAsAsked gives the records the names that they were asked for by, as those are the ones that a launcher can reach.
func nameAsAsked(records []*Record, names []string) error {
	askedAs := map[string]string{}
	for i, record := range records {
		if record == nil || record.Name == names[i] {
			continue
		}
		if other := askedAs[record.Name]; other != "" && !topology.SameHost(other, names[i]) {
			return fault.Invalid.Errorf("%s and %s are both the registered host %s; name it once, or register each under its whole name", other, names[i], record.Name)
		}
		renamed := *record
		renamed.Name, renamed.FullName = names[i], record.fullName()
		records[i], askedAs[record.Name] = &renamed, names[i]
	}
	return nil
}

// fromSource returns a record without a Digest, which only a kept one needs.
func (reg *Registry) fromSource(name string, like *interner) (*Record, error) {
	if err := topology.ValidateHostName(name); err != nil || reg.Source == nil {
		return nil, err
	}
	machine, observedAt, err := reg.Source(name)
	if err != nil || machine == nil {
		return nil, err
	}
	if machine.Node == nil {
		return nil, fault.Invalid.Errorf("the source's machine for %s has no topology", name)
	}
	return &Record{Name: name, Topology: like.intern(machine.Node), Addresses: machine.Addresses, Board: checkedBoard(machine), ObservedAt: observedAt}, nil
}

func (reg *Registry) unknownHosts(names []string) error {
	const longestList = 400
	slices.SortFunc(names, hostlist.Compare)
	names = slices.Compact(names)
	list := hostlist.Compress(names)
	if len(list) > longestList {
		list = fmt.Sprintf("%s... (%d in all)", list[:longestList], len(names))
	}
	subject := "hosts " + list + " are"
	if len(names) == 1 {
		subject = "host " + list + " is"
	}
	if reg.Source != nil {
		return fault.NotFound.Errorf("%s not among the topologies; check the spelling, or add an export of each (lstopo HOST.xml)", subject)
	}
	return fault.NotFound.Errorf("%s not registered; check the spelling against 'railyard node list', or run 'railyard agent' or 'railyard node register' there", subject)
}

// correct applies the site's rules and the drains, and returns record.Topology itself if there are none.
func (reg *Registry) correct(record *Record) (*topology.Node, error) {
	node, err := reg.Site.Apply(record.fullName(), record.Topology)
	if err != nil {
		return nil, err
	}
	return withDrains(node, record.Drains), nil
}
