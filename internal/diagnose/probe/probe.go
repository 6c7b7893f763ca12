// Package probe measures a cluster with perftest's ib_write_bw: which ports reach each other (reach.go),
// how fast each is (bandwidth.go), and what crossing sockets costs (crossing.go).
//
// It works in rounds. Each is one launch on all hosts, which runs many flows at once (round.go),
// so the number of rounds depends on the ports of a host and not on the number of hosts.
package probe

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Request says what to measure.
type Request struct {
	Hosts []topology.Host
	// Include and Exclude hold device or port names. An included port is measured even if it is drained or excluded.
	Include, Exclude []string
	ReachOnly        bool
	// Start goes before a hostscript to run it on each of Hosts, in order.
	Start []string
	// Deadline bounds a round on each host.
	Deadline time.Duration
	// Progress is told of each round as it starts.
	Progress func(string)
}

type host struct {
	topology.Host
	rank int
	// kind is equal for hosts that are built alike.
	kind string
}

type port struct {
	topology.PortRef
	host *host
	rail int
	like like
	// broken is why perftest cannot use the port, if it cannot.
	broken string
	// joined leads to the port that stands for all that this one reaches.
	joined *port
	// best holds the fastest flow in each direction.
	best [2]topology.Speed
}

func (p *port) String() string { return p.host.Name + "/" + p.Name() }

// ratedSpeed is what the planner takes the port to carry.
func (p *port) ratedSpeed() topology.Speed { return placement.PCIeBandwidth(p.Card).Narrower(p.Rate) }

// like is equal for the ports that should be equally fast.
type like struct {
	network topology.Network
	// rated is the highest rating that this port has on any like host, so that a link which came up slow counts as slow.
	rated topology.Speed
}

// flow is one run of ib_write_bw. Its sender and receiver are at those positions.
type flow [2]*port

const sender, receiver = 0, 1

// Result is what was measured.
type Result struct {
	hosts []*host
	// ports is in order of host, with hosts of a kind together.
	ports []*port
	// apart holds the flows that found no way to their receiver.
	apart []flow
	// fabrics leaves out the ports whose reach was not settled.
	fabrics [][]*port
	// timed holds the flows that were timed from near their cards, by each of their ports.
	timed map[*port][]flow
	// usual is what a sound port carries, for each set of like ports.
	usual     map[like]topology.Speed
	crossings []crossing
	// problems holds what went wrong, with the ports or flows that it happened to.
	problems lists.Groups[string, string]
}

type prober struct {
	Request
	*Result
	// execute runs a round. Tests put a model of a cluster in its place.
	execute func(round) (map[flow]outcome, error)
	rounds  int
	// fastest is the best flow so far.
	fastest topology.Speed
}

// Measure runs the probe.
func Measure(ctx context.Context, request Request) (*Result, error) {
	p, err := newProber(request)
	if err != nil {
		return nil, err
	}
	p.execute = func(r round) (map[flow]outcome, error) { return p.launch(ctx, r) }
	// A round without flows finds a host that lacks perftest before its peers wait for it.
	if _, err := p.execute(round{}); err != nil {
		return nil, err
	}
	return p.Result, p.measure()
}

func (p *prober) measure() error {
	if err := p.findFabrics(); err != nil || p.ReachOnly {
		return err
	}
	if err := p.measureBandwidth(); err != nil {
		return err
	}
	return p.measureCrossing()
}

func newProber(request Request) (*prober, error) {
	p := &prober{Request: request, Result: &Result{timed: map[*port][]flow{}}}
	for rank, given := range request.Hosts {
		node := given.Topology
		h := &host{given, rank, fmt.Sprint(len(node.Sockets), len(node.NUMA), len(node.Cores))}
		for _, ref := range node.Ports() {
			h.kind += fmt.Sprint(" ", ref.Fabric.Network, ref.Card.NUMA, ref.Card.CapableLink)
		}
		p.hosts = append(p.hosts, h)
	}
	for _, hosts := range lists.GroupBy(p.hosts, func(h *host) string { return h.kind }).All() {
		p.addPorts(hosts)
	}
	for _, name := range slices.Concat(request.Include, request.Exclude) {
		has := func(h *host) bool {
			return slices.ContainsFunc(h.Topology.Ports(), func(ref topology.PortRef) bool { return ref.Matches(name) })
		}
		if !slices.ContainsFunc(p.hosts, has) {
			return nil, fault.NotFound.Errorf("no host has a device or port named exactly %q; %s has %s", name, p.hosts[0].Name, p.hosts[0].Topology.PortList())
		}
	}
	if len(p.ports) < 2 {
		return nil, fault.Unsatisfiable.Errorf("measuring takes two InfiniBand or RoCE ports in service, and there are %d; "+
			"name more hosts with --hosts, or describe hosts that are unlike this one with --topology or --server", len(p.ports))
	}
	return p, nil
}

// addPorts takes the ports to measure from hosts of one kind.
func (p *prober) addPorts(hosts []*host) {
	atPosition := map[int][]*port{}
	for _, h := range hosts {
		refs, usable := h.Topology.Ports(), topology.PortNames(placement.Usable(h.Topology))
		for position, rail := range topology.Rails(refs) {
			ref := refs[position]
			wanted := slices.Contains(usable, ref.Name())
			if len(p.Include) > 0 {
				wanted = ref.Alive() && slices.ContainsFunc(p.Include, ref.Matches)
			}
			// Other networks lack reliable connections, or carry jobs by other means than verbs.
			measurable := ref.Fabric.Network == topology.InfiniBand || ref.Fabric.Network == topology.RoCE
			if wanted && measurable && !slices.ContainsFunc(p.Exclude, ref.Matches) {
				added := &port{PortRef: ref, host: h, rail: rail}
				p.ports, atPosition[position] = append(p.ports, added), append(atPosition[position], added)
			}
		}
	}
	for _, fellows := range atPosition {
		best := slices.MaxFunc(fellows, func(a, b *port) int { return cmp.Compare(a.ratedSpeed(), b.ratedSpeed()) })
		for _, fellow := range fellows {
			fellow.like = like{fellow.Fabric.Network, best.ratedSpeed()}
		}
	}
}

// run runs a round, and notes what went wrong in it.
func (p *prober) run(purpose string, r round) (map[flow]outcome, error) {
	p.rounds++
	p.Progress(fmt.Sprintf("round %d: %s", p.rounds, purpose))
	outcomes, err := p.execute(r)
	for _, f := range r.flows {
		o := outcomes[f]
		p.fastest = max(p.fastest, o.speed)
		for end, why := range o.broken {
			if why != "" && f[end].broken == "" {
				f[end].broken = why
				p.problems.Add(why, f[end].String())
			}
		}
		if o.failure != "" {
			p.problems.Add(o.failure, f.String())
		}
	}
	return outcomes, err
}

func (f flow) String() string { return f[sender].String() + " to " + f[receiver].String() }

// rings has each port send to the next of those with its key. Neighbours in a list of hosts are mostly on one switch.
func rings[K comparable](ports []*port, key func(*port) K) (flows []flow) {
	for _, ring := range lists.GroupBy(ports, key).All() {
		for i := 0; i < len(ring) && len(ring) > 1; i++ {
			flows = append(flows, flow{ring[i], ring[(i+1)%len(ring)]})
		}
	}
	return flows
}

// quantile returns the value that this part of the values lies below.
func quantile[T cmp.Ordered](values []T, part float64) (value T) {
	if len(values) > 0 {
		value = slices.Sorted(slices.Values(values))[int(part*float64(len(values)))]
	}
	return value
}
