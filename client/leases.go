package client

import (
	"context"

	"github.com/railyard-hpc/railyard/internal/wire"
	"github.com/railyard-hpc/railyard/placement/cluster"
	pb "github.com/railyard-hpc/railyard/proto/railyard/v1"
)

type (
	// Lease is the record of a scheduler's job on one host.
	Lease = cluster.Lease
	// LeaseQuery picks leases: one Job's, with or without their Journals, or else all that are held.
	LeaseQuery = cluster.LeaseQuery
	// LeaseState is "held", "idle", "ended" or "unknown".
	LeaseState = cluster.LeaseState
	// JobID is a scheduler's number for a job.
	JobID = cluster.JobID
	// Reach names the Network and the Fabrics that the hosts of a job share.
	Reach = cluster.Reach
)

func (c *inProcess) ReportLeases(ctx context.Context, host string, leases []Lease) error {
	return c.registry.ReportLeases(ctx, host, leases)
}

func (c *inProcess) Leases(ctx context.Context, query LeaseQuery) ([]Lease, error) {
	return c.registry.Leases(ctx, query)
}

func (c *inProcess) Reach(ctx context.Context, hosts string) (Reach, error) {
	return c.registry.Reach(ctx, hosts)
}

func (c *remote) ReportLeases(ctx context.Context, host string, leases []Lease) error {
	_, err := c.api.ReportLeases(ctx, &pb.ReportLeasesRequest{Host: host, Leases: wire.EncodeLeases(leases)})
	return err
}

func (c *remote) Leases(ctx context.Context, query LeaseQuery) ([]Lease, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.api.ListLeases(ctx, &pb.ListLeasesRequest{Job: uint32(query.Job), Journals: query.Journals, Since: wire.EncodeTime(query.Since)})
	if err != nil {
		return nil, err
	}
	var leases []Lease
	err = receiveAll(stream, func(part *pb.ListLeasesResponse) error {
		lease, err := wire.DecodeLease(part.GetLease())
		leases = append(leases, lease)
		return err
	})
	if err != nil {
		return nil, err
	}
	return leases, nil
}

func (c *remote) Reach(ctx context.Context, hosts string) (Reach, error) {
	response, err := c.api.GetReach(ctx, &pb.GetReachRequest{Hosts: hosts})
	if err != nil {
		return Reach{}, err
	}
	return wire.DecodeReach(response)
}
