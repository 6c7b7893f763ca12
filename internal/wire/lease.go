package wire

import (
	"github.com/railyard-hpc/railyard/placement/cluster"
	pb "github.com/railyard-hpc/railyard/proto/railyard/v1"
)

// EncodeLease converts a lease.
func EncodeLease(lease cluster.Lease) *pb.Lease {
	return &pb.Lease{
		Job:       uint32(lease.Job),
		Host:      lease.Host,
		User:      lease.User,
		Uid:       lease.UID,
		Cpus:      narrow(lease.CPUs),
		Restarts:  narrow(lease.Restarts),
		State:     leaseStates.encode(lease.State),
		GrantedAt: EncodeTime(lease.GrantedAt),
		EndedAt:   EncodeTime(lease.EndedAt),
		Note:      lease.Note,
		Claim:     lease.Claim,
		Journal:   lease.Journal,
	}
}

// DecodeLease is the reverse of EncodeLease.
func DecodeLease(m *pb.Lease) (cluster.Lease, error) { return decode(m, (*decoder).lease) }

func (d *decoder) lease(m *pb.Lease) cluster.Lease {
	if m == nil {
		return cluster.Lease{}
	}
	return cluster.Lease{
		Job:       cluster.JobID(m.GetJob()),
		Host:      m.GetHost(),
		User:      m.GetUser(),
		UID:       m.Uid,
		CPUs:      widen(m.GetCpus()),
		Restarts:  widen(m.GetRestarts()),
		State:     leaseStates.decode(d, m.GetState()),
		GrantedAt: d.time(m.GetGrantedAt()),
		EndedAt:   d.time(m.GetEndedAt()),
		Note:      m.GetNote(),
		Claim:     m.GetClaim(),
		Journal:   m.GetJournal(),
	}
}

// EncodeLeases converts a host's report.
func EncodeLeases(leases []cluster.Lease) []*pb.Lease { return each(leases, EncodeLease) }

// DecodeLeases is the reverse of EncodeLeases.
func DecodeLeases(list []*pb.Lease) ([]cluster.Lease, error) {
	return decode(list, func(d *decoder, list []*pb.Lease) []cluster.Lease { return each(list, d.lease) })
}

// EncodeReach converts how a job's hosts reach each other.
func EncodeReach(reach cluster.Reach) *pb.GetReachResponse {
	return &pb.GetReachResponse{
		Network: networks.encode(reach.Network), Fabrics: reach.Fabrics, Vouched: reach.Vouched,
		Miscabled: encodePortNames(reach.Miscabled), EvenPorts: encodePortNames(reach.EvenPorts),
	}
}

func encodePortNames(byHost map[string][]string) map[string]*pb.PortNames {
	m := map[string]*pb.PortNames{}
	for host, ports := range byHost {
		m[host] = &pb.PortNames{Ports: ports}
	}
	return m
}

func decodePortNames(m map[string]*pb.PortNames) map[string][]string {
	if len(m) == 0 {
		return nil
	}
	byHost := map[string][]string{}
	for host, names := range m {
		byHost[host] = names.GetPorts()
	}
	return byHost
}

// DecodeReach is the reverse of EncodeReach.
func DecodeReach(m *pb.GetReachResponse) (cluster.Reach, error) {
	return decode(m, func(d *decoder, m *pb.GetReachResponse) cluster.Reach {
		return cluster.Reach{
			Network: networks.decode(d, m.GetNetwork()), Fabrics: m.GetFabrics(), Vouched: m.GetVouched(),
			Miscabled: decodePortNames(m.GetMiscabled()), EvenPorts: decodePortNames(m.GetEvenPorts()),
		}
	})
}
