package metrics

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// readTime is within Prometheus's default time for a scrape.
const readTime = 5 * time.Second

// cluster reads the store at each scrape, so servers that share one agree. Only
// a link's problem names its host, so a sound cluster of any size has the same series.
type cluster struct {
	current func() *registry.Registry

	storeUp, nodes, stale, misfit, ports, dead, drained, leases, unmatched, problem *prometheus.Desc
}

func newCluster(current func() *registry.Registry) *cluster {
	describe := func(name, help string) *prometheus.Desc { return prometheus.NewDesc(name, help, nil, nil) }
	return &cluster{
		current: current,
		storeUp: describe("railyard_store_up", "0 if the store could not be read for this scrape, which then lacks the cluster's gauges."),
		nodes:   describe("railyard_nodes", "Registered nodes."),
		stale:   describe("railyard_nodes_stale", "Nodes whose agent has missed three heartbeats."),
		misfit:  describe("railyard_nodes_misfit", "Nodes that cannot be planned on because a site rule does not fit them."),
		ports:   describe("railyard_ports", "Ports of all nodes."),
		dead:    describe("railyard_ports_dead", "Ports that are not up, and neither drained nor excluded by the site."),
		drained: describe("railyard_ports_drained", "Ports that are drained."),
		leases:  describe("railyard_leases", "Leases that jobs hold, one for each job and node."),

		unmatched: describe("railyard_site_rules_unmatched", "Ports and lists of hosts in the site file that match nothing on any node."),
		problem: prometheus.NewDesc("railyard_link_problem", "1 for each problem of a port that is not drained. Drain it with: railyard node drain HOST PORT",
			[]string{"host", "port", "kind"}, nil),
	}
}

// Describe leaves the collector unchecked, as describing it by a scrape would read the store at start-up.
func (*cluster) Describe(chan<- *prometheus.Desc) {}

func (c *cluster) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), readTime)
	defer cancel()
	gauges, err := c.count(ctx, out)
	out <- prometheus.MustNewConstMetric(c.storeUp, prometheus.GaugeValue, oneIf(err == nil))
	for gauge, value := range gauges {
		out <- prometheus.MustNewConstMetric(gauge, prometheus.GaugeValue, value)
	}
}

// count returns the gauges that have no labels, and sends the others to out.
func (c *cluster) count(ctx context.Context, out chan<- prometheus.Metric) (map[*prometheus.Desc]float64, error) {
	nodes, err := c.current().Nodes(ctx, false)
	if err != nil {
		return nil, err
	}
	leases, err := c.current().Leases(ctx, registry.LeaseQuery{})
	if err != nil {
		return nil, err
	}
	gauges := map[*prometheus.Desc]float64{
		c.nodes: float64(len(nodes)), c.leases: float64(len(leases)), c.stale: 0, c.misfit: 0, c.ports: 0, c.dead: 0, c.drained: 0,
		c.unmatched: 0,
	}
	for _, node := range nodes {
		gauges[c.unmatched] = float64(len(node.UnmatchedRules))
		c.problems(node, out)
		gauges[c.stale] += oneIf(node.Stale)
		gauges[c.misfit] += oneIf(node.Misfit != "")
		for _, port := range node.Topology.Ports() {
			gauges[c.ports]++
			gauges[c.drained] += oneIf(port.Drain != nil)
			gauges[c.dead] += oneIf(!port.Alive() && port.InService())
		}
	}
	return gauges, nil
}

// problems sends no series twice, which would fail the scrape: two cards that vanished in turn may have had one name.
func (c *cluster) problems(node topology.Host, out chan<- prometheus.Metric) {
	sent := map[[2]string]bool{}
	for _, p := range node.Problems {
		if series := [2]string{p.Port.Name(), string(p.Kind)}; !sent[series] && !p.Drained {
			sent[series] = true
			out <- prometheus.MustNewConstMetric(c.problem, prometheus.GaugeValue, 1, node.Name, series[0], series[1])
		}
	}
}
