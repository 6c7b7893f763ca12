package wire

import (
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/mapping"
	pb "github.com/railyard-hpc/railyard/proto/railyard/v1"
)

// EncodeJob converts a job.
func EncodeJob(job placement.Job) *pb.Job {
	return &pb.Job{
		HostList: each(job.Hosts, func(host mapping.Host) *pb.Host {
			return &pb.Host{
				Name: host.Name, Slots: unlessZero(narrow(host.Slots)), MaxSlots: unlessZero(narrow(host.MaxSlots)), Cpus: host.CPUs.String(),
				Gpus: host.GPUs.Numbers.String(), GpusRenumbered: host.GPUs.Renumbered,
			}
		}),
		Mapping: encodeMapping(job.Mapping),
		Options: encodeOptions(job.Options),
	}
}

// DecodeJob is the reverse of EncodeJob, and also takes the hosts as text. The planner checks the values.
func DecodeJob(m *pb.Job) (placement.Job, error) { return decode(m, (*decoder).job) }

func (d *decoder) job(m *pb.Job) placement.Job {
	return placement.Job{Hosts: d.hosts(m), Mapping: d.mapping(m.GetMapping()), Options: d.options(m.GetOptions())}
}

func (d *decoder) hosts(m *pb.Job) []mapping.Host {
	if len(m.GetHostList()) > mapping.MaxHosts {
		d.check(fault.TooLarge.Errorf("the job has more than the limit of %d hosts", mapping.MaxHosts))
		return nil
	}
	if m.GetHosts() == "" {
		return each(m.GetHostList(), d.host)
	}
	if len(m.GetHostList()) > 0 {
		d.failf("the job has both hosts and host_list; give one of them")
		return nil
	}
	hosts, err := mapping.ParseHosts(m.GetHosts())
	d.check(err)
	return hosts
}

func (d *decoder) host(m *pb.Host) mapping.Host {
	if m == nil {
		return mapping.Host{}
	}
	return mapping.Host{
		Name:     m.GetName(),
		Slots:    widen(nonZero(d, m.Slots, "slots")),
		MaxSlots: widen(nonZero(d, m.MaxSlots, "max_slots")),
		CPUs:     d.cpus(m.GetCpus()),
		GPUs:     mapping.GivenGPUs{Numbers: d.cpus(m.GetGpus()), Renumbered: m.GetGpusRenumbered()},
	}
}

// nonZero refuses a 0 that was asked for, which the model would take for a request for the default.
func nonZero[T int32 | int64 | float64](d *decoder, value *T, field string) T {
	if value == nil {
		return 0
	}
	if *value == 0 {
		d.failf("%s is 0; give a positive number, or leave it out for the default", field)
	}
	return *value
}

func encodeMapping(spec mapping.Spec) *pb.Mapping {
	return &pb.Mapping{
		Ranks:  unlessZero(int64(spec.Ranks)),
		MapBy:  spec.MapBy.String(),
		BindTo: spec.BindTo.String(),
		CpuSet: spec.CPUSet.String(),
		Rankfile: each(spec.Rankfile, func(pin mapping.Pin) *pb.Pin {
			return &pb.Pin{Rank: narrow(pin.Rank), Host: pin.Host, Slots: pin.Slots}
		}),
	}
}

func (d *decoder) mapping(m *pb.Mapping) mapping.Spec {
	if m == nil {
		return mapping.Spec{}
	}
	mapBy, err := mapping.ParseMapBy(m.GetMapBy())
	d.check(err)
	bindTo, err := mapping.ParseBindTo(m.GetBindTo())
	d.check(err)
	return mapping.Spec{
		Ranks:  int(nonZero(d, m.Ranks, "ranks")),
		MapBy:  mapBy,
		BindTo: bindTo,
		CPUSet: d.cpus(m.GetCpuSet()),
		Rankfile: each(m.GetRankfile(), func(pin *pb.Pin) mapping.Pin {
			return mapping.Pin{Rank: widen(pin.GetRank()), Host: pin.GetHost(), Slots: pin.GetSlots()}
		}),
	}
}

func encodeOptions(options placement.Options) *pb.Options {
	return &pb.Options{
		Policy:          policies.encode(options.Policy),
		PortsPerRank:    unlessZero(narrow(options.PortsPerRank)),
		MaxPortsPerRank: unlessZero(narrow(options.MaxPortsPerRank)),
		RemoteFactor:    unlessZero(options.RemoteFactor),
		GpusPerRank:     narrow(options.GPUsPerRank),
		Include:         options.Include,
		Exclude:         options.Exclude,
	}
}

func (d *decoder) options(m *pb.Options) placement.Options {
	if m == nil {
		return placement.Options{}
	}
	return placement.Options{
		Policy:          policies.decode(d, m.GetPolicy()),
		PortsPerRank:    widen(nonZero(d, m.PortsPerRank, "ports_per_rank")),
		MaxPortsPerRank: widen(nonZero(d, m.MaxPortsPerRank, "max_ports_per_rank")),
		RemoteFactor:    nonZero(d, m.RemoteFactor, "remote_factor"),
		GPUsPerRank:     widen(m.GetGpusPerRank()),
		Include:         m.GetInclude(),
		Exclude:         m.GetExclude(),
	}
}
