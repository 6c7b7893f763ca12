// Package metrics tells Prometheus how a server and its cluster are doing.
package metrics

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/placement"
)

// Metrics is one server's.
type Metrics struct {
	registry          *prometheus.Registry
	requests          *prometheus.CounterVec
	latency           *prometheus.HistogramVec
	ranks, offSocket  prometheus.Counter
	unkept            prometheus.Counter
	reloadSucceeded   prometheus.Gauge
	certificateExpiry *prometheus.GaugeVec
}

// New returns metrics that read the state of the cluster from the current registry at each scrape.
func New(current func() *registry.Registry) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), clusterGauges{current})
	in := promauto.With(registry)
	m := &Metrics{
		registry: registry,
		requests: in.NewCounterVec(prometheus.CounterOpts{
			Name: "railyard_requests_total", Help: "Calls that have ended, by RPC and gRPC status code.",
		}, []string{"method", "code"}),
		latency: in.NewHistogramVec(prometheus.HistogramOpts{
			Name: "railyard_request_duration_seconds", Help: "How long calls took, waiting included.",
			Buckets: prometheus.ExponentialBuckets(0.00025, 4, 10),
		}, []string{"method"}),
		ranks: in.NewCounter(prometheus.CounterOpts{
			Name: "railyard_ranks_planned_total", Help: "Ranks in the plans that this server made.",
		}),
		offSocket: in.NewCounter(prometheus.CounterOpts{
			Name: "railyard_ranks_off_socket_total", Help: "Those of the ranks whose nearest port is on none of their sockets.",
		}),
		unkept: in.NewCounter(prometheus.CounterOpts{
			Name: "railyard_plans_unkept_total", Help: "Plans that were returned without an ID, as the store did not take them.",
		}),
		reloadSucceeded: in.NewGauge(prometheus.GaugeOpts{
			Name: "railyard_last_reload_successful", Help: "0 if the latest reload was refused, and older files are in force.",
		}),
		// Without labels, a vector is a gauge that is absent until it is set.
		certificateExpiry: in.NewGaugeVec(prometheus.GaugeOpts{
			Name: "railyard_certificate_expiry_timestamp_seconds", Help: "When the server's certificate expires.",
		}, nil),
	}
	m.Reloaded(true)
	return m
}

// Handler serves the metrics.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4})
}

// Called counts a call that has ended.
func (m *Metrics) Called(method, code string, took time.Duration) {
	m.requests.WithLabelValues(method, code).Inc()
	m.latency.WithLabelValues(method).Observe(took.Seconds())
}

// Reloaded notes how the latest reload went.
func (m *Metrics) Reloaded(succeeded bool) { m.reloadSucceeded.Set(oneIf(succeeded)) }

// CertificateExpires notes when the certificate in force expires.
func (m *Metrics) CertificateExpires(at time.Time) {
	m.certificateExpiry.WithLabelValues().Set(float64(at.Unix()))
}

// Planned counts a new plan and its ranks.
func (m *Metrics) Planned(plan *placement.Plan) {
	m.unkept.Add(oneIf(plan.ID == ""))
	offSocket := make([]int, len(plan.Layouts))
	for i, layout := range plan.Layouts {
		ports := layout.Node.Ports()
		for _, seat := range layout.Seats {
			if len(seat.Ports) > 0 && !placement.OnSocket(layout.Node, seat.CPUs, ports[seat.Ports[0]].Card) {
				offSocket[i]++
			}
		}
	}
	total := 0
	for _, host := range plan.Hosts {
		total += offSocket[host.Shape]
	}
	m.ranks.Add(float64(plan.Size()))
	m.offSocket.Add(float64(total))
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
