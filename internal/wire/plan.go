package wire

import (
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
	pb "github.com/railyard-hpc/railyard/proto/railyard/v1"
)

// EncodePlan converts a plan. What its layouts and seats share is sent once.
func EncodePlan(plan *placement.Plan) *pb.Plan {
	var topologies []*pb.Topology
	position := numbering[*topology.Node]{}
	layouts := each(plan.Layouts, func(layout placement.Layout) *pb.Layout {
		return encodeLayout(layout, position.of(layout.Node, func() { topologies = append(topologies, EncodeTopology(layout.Node)) }))
	})
	return &pb.Plan{
		Id:           plan.ID,
		Owner:        plan.Owner,
		Mapping:      encodeMapping(plan.Mapping),
		Options:      encodeOptions(plan.Options),
		Network:      networks.encode(plan.Network),
		Fabrics:      each(plan.Fabrics, encodeFabric),
		PortsPerRank: narrow(plan.PortsPerRank),
		Hosts:        each(plan.Hosts, encodePlacement),
		Layouts:      layouts,
		Topologies:   topologies,
		Oldest:       &pb.Observation{Host: plan.Oldest.Host, At: EncodeTime(plan.Oldest.At)},
		StaleHosts:   plan.Stale,
		Labels:       each(plan.Labels, encodeLabels),
	}
}

// DecodePlan is the reverse of EncodePlan.
func DecodePlan(m *pb.Plan) (*placement.Plan, error) {
	return decode(m, func(d *decoder, m *pb.Plan) *placement.Plan {
		plan := d.plan(m, each(m.GetTopologies(), d.validTopology))
		if d.err == nil {
			d.check(checkPlan(plan))
		}
		return plan
	})
}

// DecodeKeptPlan is DecodePlan without its checks, for the same reason as DecodeKeptTopology.
func DecodeKeptPlan(m *pb.Plan) (*placement.Plan, error) {
	return decode(m, func(d *decoder, m *pb.Plan) *placement.Plan { return d.plan(m, each(m.GetTopologies(), d.topology)) })
}

func (d *decoder) plan(m *pb.Plan, topologies []*topology.Node) *placement.Plan {
	plan := &placement.Plan{
		ID:           m.GetId(),
		Owner:        m.GetOwner(),
		Mapping:      d.mapping(m.GetMapping()),
		Options:      d.options(m.GetOptions()),
		Network:      networks.decode(d, m.GetNetwork()),
		Fabrics:      each(m.GetFabrics(), d.fabric),
		PortsPerRank: widen(m.GetPortsPerRank()),
		Hosts:        each(m.GetHosts(), decodePlacement),
		Layouts:      each(m.GetLayouts(), func(layout *pb.Layout) placement.Layout { return d.layout(layout, topologies) }),
		Oldest:       placement.Observation{Host: m.GetOldest().GetHost(), At: d.time(m.GetOldest().GetAt())},
		Stale:        m.GetStaleHosts(),
		Labels:       each(m.GetLabels(), d.labels),
	}
	plan.KeepFabricMap()
	return plan
}

func encodeLabels(host placement.HostLabels) *pb.HostLabels {
	return &pb.HostLabels{Host: host.Host, Ports: each(host.Ports, func(l topology.PortLabels) *pb.PortLabels {
		return &pb.PortLabels{Drain: encodeAnyDrain(l.Drain), ExcludedBy: l.ExcludedBy, RateSetBy: l.RateSetBy, FabricSetBy: l.FabricSetBy, LocalitySetBy: l.LocalitySetBy}
	})}
}

func (d *decoder) labels(m *pb.HostLabels) placement.HostLabels {
	return placement.HostLabels{Host: m.GetHost(), Ports: each(m.GetPorts(), func(l *pb.PortLabels) topology.PortLabels {
		return topology.PortLabels{
			Drain: d.anyDrain(l.GetDrain()), ExcludedBy: l.GetExcludedBy(), RateSetBy: l.GetRateSetBy(), FabricSetBy: l.GetFabricSetBy(), LocalitySetBy: l.GetLocalitySetBy(),
		}
	})}
}

func encodePlacement(host mapping.Placement) *pb.Placement {
	return &pb.Placement{
		Host:   host.Host,
		Layout: narrow(host.Shape),
		Ranks: each(host.Ranks, func(run mapping.Run) *pb.RankRun {
			return &pb.RankRun{First: narrow(run.First), Count: narrow(run.Count), Stride: narrow(run.Stride)}
		}),
	}
}

func decodePlacement(m *pb.Placement) mapping.Placement {
	return mapping.Placement{
		Host:  m.GetHost(),
		Shape: widen(m.GetLayout()),
		Ranks: each(m.GetRanks(), func(run *pb.RankRun) mapping.Run {
			return mapping.Run{First: widen(run.GetFirst()), Count: widen(run.GetCount()), Stride: widen(run.GetStride())}
		}),
	}
}

func encodeLayout(layout placement.Layout, topologyPosition int32) *pb.Layout {
	var rows []*pb.VerdictRow
	// Like seats share one slice of verdicts, which is known by the address of its first.
	rowOf := numbering[*placement.Verdict]{}
	seats := each(layout.Seats, func(seat placement.Seat) *pb.Seat {
		var first *placement.Verdict
		if len(seat.Verdicts) > 0 {
			first = &seat.Verdicts[0]
		}
		return &pb.Seat{
			Cpus:       seat.CPUs.String(),
			Bound:      seat.Bound,
			Ports:      each(seat.Ports, narrow),
			Home:       narrow(seat.Home),
			Preferred:  narrow(seat.Preferred),
			Gpus:       each(seat.GPUs, narrow),
			VerdictRow: rowOf.of(first, func() { rows = append(rows, &pb.VerdictRow{Verdicts: each(seat.Verdicts, encodeVerdict)}) }),
		}
	})
	return &pb.Layout{
		Topology:    topologyPosition,
		Cpus:        layout.CPUs.String(),
		Unusable:    each(layout.Unusable, causes.encode),
		Seats:       seats,
		VerdictRows: rows,
		Prediction: &pb.Prediction{
			WorstShareGbps: unlessZero(float64(layout.Prediction.WorstShare)),
			Relative:       layout.Prediction.Relative,
			Bottleneck:     narrow(layout.Prediction.Bottleneck),
			Limit:          limits.encode(layout.Prediction.Limit),
		},
	}
}

func (d *decoder) layout(m *pb.Layout, topologies []*topology.Node) placement.Layout {
	rows := each(m.GetVerdictRows(), func(row *pb.VerdictRow) []placement.Verdict { return each(row.GetVerdicts(), d.verdict) })
	prediction := m.GetPrediction()
	return placement.Layout{
		Node:     at(d, topologies, m.GetTopology(), "topology"),
		CPUs:     d.cpus(m.GetCpus()),
		Unusable: each(m.GetUnusable(), func(cause pb.Cause) placement.Cause { return causes.decode(d, cause) }),
		Seats: each(m.GetSeats(), func(seat *pb.Seat) placement.Seat {
			return placement.Seat{
				Binding:   mapping.Binding{CPUs: d.cpus(seat.GetCpus()), Bound: seat.GetBound()},
				Ports:     each(seat.GetPorts(), widen),
				Home:      widen(seat.GetHome()),
				Preferred: widen(seat.GetPreferred()),
				GPUs:      each(seat.GetGpus(), widen),
				Verdicts:  at(d, rows, seat.GetVerdictRow(), "verdict row"),
			}
		}),
		Prediction: placement.Prediction{
			WorstShare: topology.Speed(d.measure(prediction.GetWorstShareGbps(), "worst_share_gbps")),
			Relative:   d.measure(prediction.GetRelative(), "relative"),
			Bottleneck: widen(prediction.GetBottleneck()),
			Limit:      limits.decode(d, prediction.GetLimit()),
		},
	}
}

func encodeVerdict(verdict placement.Verdict) *pb.Verdict {
	return &pb.Verdict{Cause: causes.encode(verdict.Cause), Distance: unlessZero(float64(verdict.Distance))}
}

func (d *decoder) verdict(m *pb.Verdict) placement.Verdict {
	return placement.Verdict{Cause: causes.decode(d, m.GetCause()), Distance: topology.Distance(d.measure(m.GetDistance(), "distance"))}
}
