package metrics

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/placement/cluster"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// readTime is within Prometheus's default time for a scrape.
const readTime = 5 * time.Second

// clusterGauges reads the store at each scrape, so servers that share one agree. Only
// a link's problem names its host, so a sound cluster of any size has the same series.
type clusterGauges struct{ current func() *registry.Registry }

var problemGauge = prometheus.NewDesc("railyard_link_problem", "1 for each problem of a port that is not drained. Drain it with: railyard node drain HOST PORT",
	[]string{"host", "port", "kind"}, nil)

// Describe leaves the collector unchecked, as describing it by a scrape would read the store at start-up.
func (clusterGauges) Describe(chan<- *prometheus.Desc) {}

func (c clusterGauges) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), readTime)
	defer cancel()
	gauge := func(name string, value float64, help string) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), prometheus.GaugeValue, value)
	}
	nodes, errNodes := c.current().Nodes(ctx, false)
	leases, errLeases := c.current().Leases(ctx, cluster.LeaseQuery{})
	read := errNodes == nil && errLeases == nil
	gauge("railyard_store_up", oneIf(read), "0 if the store could not be read for this scrape, which then lacks the cluster's gauges.")
	if !read {
		return
	}
	var stale, misfit, ports, dead, drained, unmatched float64
	for _, node := range nodes {
		sendProblems(node, out)
		unmatched = float64(len(node.UnmatchedRules))
		stale += oneIf(node.Stale)
		misfit += oneIf(node.Misfit != "")
		for _, port := range node.Topology.Ports() {
			ports++
			drained += oneIf(port.Drain != nil)
			dead += oneIf(!port.Alive() && port.InService())
		}
	}
	gauge("railyard_nodes", float64(len(nodes)), "Registered nodes.")
	gauge("railyard_nodes_stale", stale, "Nodes whose agent has missed three heartbeats.")
	gauge("railyard_nodes_misfit", misfit, "Nodes that cannot be planned on because a site rule does not fit them.")
	gauge("railyard_ports", ports, "Ports of all nodes.")
	gauge("railyard_ports_dead", dead, "Ports that are not up, and neither drained nor excluded by the site.")
	gauge("railyard_ports_drained", drained, "Ports that are drained.")
	gauge("railyard_leases", float64(len(leases)), "Leases that jobs hold, one for each job and node.")
	gauge("railyard_site_rules_unmatched", unmatched, "Ports and lists of hosts in the site file that match nothing on any node.")
}

// sendProblems sends no series twice, which would fail the scrape: two cards that vanished in turn may have had one name.
func sendProblems(node topology.Host, out chan<- prometheus.Metric) {
	sent := map[[2]string]bool{}
	for _, p := range node.Problems {
		if series := [2]string{p.Port.Name(), string(p.Kind)}; !sent[series] && !p.Drained {
			sent[series] = true
			out <- prometheus.MustNewConstMetric(problemGauge, prometheus.GaugeValue, 1, node.Name, series[0], series[1])
		}
	}
}
