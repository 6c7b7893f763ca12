package mapping

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// jobHost is a host with its hardware and its ranks.
type jobHost struct {
	host  *Host
	view  *view
	slots int
	ranks int
	// numbers holds those ranks' numbers in the job, and pins the Pin.Slots of each if there is a rankfile.
	numbers Ranks
	pins    []string
}

// jobHosts checks the hosts and finds the like ones, which share a view.
func jobHosts(ctx context.Context, spec Spec, asked []Host, nodes []*topology.Node, targets Targets) ([]*jobHost, error) {
	switch {
	case len(asked) == 0:
		return nil, fault.Invalid.Errorf("the job has no hosts; name them with --hosts")
	case len(asked) > MaxHosts:
		return nil, tooManyHosts()
	case len(nodes) != len(asked) || slices.Contains(nodes, nil):
		return nil, fault.Invalid.Errorf("each of the %d hosts needs a topology", len(asked))
	}
	type viewKey struct {
		node *topology.Node
		cpus string
	}
	views, unlikeCores := map[viewKey]*view{}, 0
	var names topology.HostIndex[int]
	hosts := make([]*jobHost, len(asked))
	for i := range asked {
		host := &asked[i]
		if err := host.validate(); err != nil {
			return nil, err
		}
		if names.Find(host.Name) != nil {
			return nil, fault.Invalid.Errorf("host %s is listed twice; list it once, with all of its slots", host.Name)
		}
		names.Add(host.Name, i)
		key := viewKey{nodes[i], host.CPUs.String()}
		v := views[key]
		if v == nil {
			if unlikeCores += len(nodes[i].Cores); unlikeCores > maxUnlikeCores {
				return nil, tooManyUnlike("cores", maxUnlikeCores)
			}
			var err error
			if v, err = newView(ctx, spec, nodes[i], host.CPUs, targets); err != nil {
				return nil, fmt.Errorf("host %s: %w", host.Name, err)
			}
			views[key] = v
		}
		hosts[i] = &jobHost{host: host, view: v, slots: cmp.Or(host.Slots, host.MaxSlots, v.slots)}
	}
	return hosts, nil
}

func (h *Host) validate() error {
	switch {
	case h.Slots < 0 || h.MaxSlots < 0:
		return fault.Invalid.Errorf("host %.60q has a negative number of slots; give it 1 or more", h.Name)
	case max(h.Slots, h.MaxSlots) > MaxRanks:
		return fault.TooLarge.Errorf("host %.60q has more slots than the limit of %d ranks in one job", h.Name, MaxRanks)
	case h.MaxSlots > 0 && h.Slots > h.MaxSlots:
		return fault.Invalid.Errorf("host %.60q has %d slots but max_slots=%d; raise max_slots or leave it out", h.Name, h.Slots, h.MaxSlots)
	}
	return topology.ValidateHostName(h.Name)
}

func occupied(hosts []*jobHost) []*jobHost {
	return slices.DeleteFunc(hosts, func(h *jobHost) bool { return h.ranks == 0 })
}

func oversubscribed(hosts []*jobHost) bool {
	return slices.ContainsFunc(hosts, func(h *jobHost) bool { return h.ranks > h.slots })
}
