package client

import (
	"cmp"
	"context"
	"encoding/hex"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/wire"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/explain"
	"github.com/railyard-hpc/railyard/placement/topology"
	pb "github.com/railyard-hpc/railyard/proto/railyard/v1"
)

func (c *remote) RegisterXML(ctx context.Context, name string, xml []byte, options ...RegisterOption) (*Node, error) {
	return c.node(ask(ctx, c, api.RegisterNode, &pb.RegisterNodeRequest{
		Name:       name,
		Source:     &pb.RegisterNodeRequest_HwlocXml{HwlocXml: xml},
		ObservedAt: wire.EncodeTime(observationTime(time.Time{}, options)),
	}))
}

func (c *remote) Register(ctx context.Context, name string, machine *topology.Machine, options ...RegisterOption) (*Node, error) {
	return c.node(ask(ctx, c, api.RegisterNode, &pb.RegisterNodeRequest{
		Name:       name,
		Source:     &pb.RegisterNodeRequest_Machine{Machine: wire.EncodeMachine(machine)},
		ObservedAt: wire.EncodeTime(observationTime(time.Now(), options)),
	}))
}

func (c *remote) Report(ctx context.Context, name string, machine *topology.Machine, heartbeat time.Duration) error {
	// A request without a machine is a heartbeat, so send an empty one, which the server refuses.
	machine = cmp.Or(machine, &topology.Machine{})
	digest := registry.DigestOf(machine)
	request := &pb.ReportNodeRequest{Name: name, Fingerprint: hex.EncodeToString(digest[:]), Heartbeat: wire.EncodeDuration(heartbeat)}
	response, err := ask(ctx, c, api.ReportNode, request)
	if response.GetMachineNeeded() {
		request.Machine = wire.EncodeMachine(machine)
		_, err = ask(ctx, c, api.ReportNode, request)
	}
	return err
}

func (c *remote) Nodes(ctx context.Context, options ...ListOption) ([]Node, error) {
	parts, err := askForAll(ctx, c, api.ListNodes, &pb.ListNodesRequest{WithAddresses: slices.Contains(options, WithAddresses)})
	if err != nil {
		return nil, err
	}
	return wire.DecodeNodes(parts)
}

func (c *remote) Node(ctx context.Context, name string) (*Node, error) {
	return c.node(ask(ctx, c, api.GetNode, &pb.GetNodeRequest{Name: name}))
}

func (c *remote) node(response wire.NodeResponse, err error) (*Node, error) {
	if err != nil {
		return nil, err
	}
	return wire.DecodeNode(response)
}

// RemoveNode takes "not found" for done if an earlier attempt reached a server, whose answer may have been lost.
func (c *remote) RemoveNode(ctx context.Context, name string) error {
	mayBeDone := false
	return c.call(ctx, func(ctx context.Context, server api) error {
		var reached peer.Peer
		_, err := server.RemoveNode(ctx, &pb.RemoveNodeRequest{Name: name}, grpc.Peer(&reached))
		if mayBeDone && status.Code(err) == codes.NotFound {
			return nil
		}
		mayBeDone = mayBeDone || reached.Addr != nil
		return err
	})
}

func (c *remote) Drain(ctx context.Context, host, port, reason string) error {
	_, err := ask(ctx, c, api.DrainPort, &pb.DrainPortRequest{Host: host, Port: port, Reason: reason})
	return err
}

func (c *remote) Resume(ctx context.Context, host, port string) error {
	_, err := ask(ctx, c, api.ResumePort, &pb.ResumePortRequest{Host: host, Port: port})
	return err
}

func (c *remote) Plan(ctx context.Context, job placement.Job) (*placement.Plan, error) {
	// A value that the wire cannot carry, such as an unknown policy, gets its own message this way.
	if err := job.Validate(); err != nil {
		return nil, err
	}
	response, err := ask(ctx, c, api.CreatePlan, &pb.CreatePlanRequest{Job: wire.EncodeJob(job)})
	if err != nil {
		return nil, err
	}
	return wire.DecodePlan(response.GetPlan())
}

func (c *remote) StoredPlan(ctx context.Context, id string) (*placement.Plan, error) {
	return c.getPlan(ctx, &pb.GetPlanRequest{Id: id})
}

func (c *remote) RenewedPlan(ctx context.Context, id string) (*placement.Plan, error) {
	return c.getPlan(ctx, &pb.GetPlanRequest{Id: id, Renew: true})
}

func (c *remote) getPlan(ctx context.Context, request *pb.GetPlanRequest) (*placement.Plan, error) {
	response, err := ask(ctx, c, api.GetPlan, request)
	if err != nil {
		return nil, err
	}
	return wire.DecodePlan(response.GetPlan())
}

func (c *remote) Explain(ctx context.Context, planID string, rank int, device string) (*explain.Explanation, error) {
	response, err := ask(ctx, c, api.ExplainRank, &pb.ExplainRankRequest{PlanId: planID, Rank: int64(rank), Device: device})
	if err != nil {
		return nil, err
	}
	return wire.DecodeExplanation(response.GetExplanation())
}

func (c *remote) ReportLeases(ctx context.Context, host string, leases []Lease) error {
	_, err := ask(ctx, c, api.ReportLeases, &pb.ReportLeasesRequest{Host: host, Leases: wire.EncodeLeases(leases)})
	return err
}

func (c *remote) Leases(ctx context.Context, query LeaseQuery) ([]Lease, error) {
	parts, err := askForAll(ctx, c, api.ListLeases, &pb.ListLeasesRequest{Job: uint32(query.Job), Journals: query.Journals, Since: wire.EncodeTime(query.Since)})
	if err != nil {
		return nil, err
	}
	leases := make([]*pb.Lease, len(parts))
	for i, part := range parts {
		leases[i] = part.GetLease()
	}
	return wire.DecodeLeases(leases)
}

func (c *remote) Reach(ctx context.Context, hosts string) (Reach, error) {
	response, err := ask(ctx, c, api.GetReach, &pb.GetReachRequest{Hosts: hosts})
	if err != nil {
		return Reach{}, err
	}
	return wire.DecodeReach(response)
}
