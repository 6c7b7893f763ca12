package client

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"io"
	"slices"
	"time"

	"google.golang.org/grpc"

	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/wire"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/explain"
	"github.com/railyard-hpc/railyard/placement/topology"
	pb "github.com/railyard-hpc/railyard/proto/railyard/v1"
)

// remote is the Client that calls one server, or the first of several that answers.
type remote struct {
	api     pb.RailyardServiceClient
	servers *serverList
}

func (c *remote) RegisterXML(ctx context.Context, name string, xml []byte, options ...RegisterOption) (*Node, error) {
	return c.node(c.api.RegisterNode(ctx, &pb.RegisterNodeRequest{
		Name:       name,
		Source:     &pb.RegisterNodeRequest_HwlocXml{HwlocXml: xml},
		ObservedAt: wire.EncodeTime(observationTime(time.Time{}, options)),
	}))
}

func (c *remote) Register(ctx context.Context, name string, machine *topology.Machine, options ...RegisterOption) (*Node, error) {
	return c.node(c.api.RegisterNode(ctx, &pb.RegisterNodeRequest{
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
	response, err := c.api.ReportNode(ctx, request)
	if response.GetMachineNeeded() {
		request.Machine = wire.EncodeMachine(machine)
		_, err = c.api.ReportNode(ctx, request)
	}
	return err
}

func (c *remote) Nodes(ctx context.Context, options ...ListOption) ([]Node, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.api.ListNodes(ctx, &pb.ListNodesRequest{WithAddresses: slices.Contains(options, WithAddresses)})
	if err != nil {
		return nil, err
	}
	nodes := []Node{}
	var list wire.NodeStream
	err = receiveAll(stream, func(part *pb.ListNodesResponse) error {
		decoded, err := list.Decode(part)
		nodes = append(nodes, decoded...)
		return err
	})
	if err != nil {
		return nil, err
	}
	return nodes, nil
}

// receiveAll hands each message of a stream to take, until either fails or the stream ends.
func receiveAll[Part any](stream grpc.ServerStreamingClient[Part], take func(*Part) error) error {
	for {
		part, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := take(part); err != nil {
			return err
		}
	}
}

func (c *remote) Node(ctx context.Context, name string) (*Node, error) {
	return c.node(c.api.GetNode(ctx, &pb.GetNodeRequest{Name: name}))
}

func (c *remote) node(response wire.NodeResponse, err error) (*Node, error) {
	if err != nil {
		return nil, err
	}
	return wire.DecodeNode(response)
}

func (c *remote) RemoveNode(ctx context.Context, name string) error {
	_, err := c.api.RemoveNode(ctx, &pb.RemoveNodeRequest{Name: name})
	return err
}

func (c *remote) Drain(ctx context.Context, host, port, reason string) error {
	_, err := c.api.DrainPort(ctx, &pb.DrainPortRequest{Host: host, Port: port, Reason: reason})
	return err
}

func (c *remote) Resume(ctx context.Context, host, port string) error {
	_, err := c.api.ResumePort(ctx, &pb.ResumePortRequest{Host: host, Port: port})
	return err
}

func (c *remote) Plan(ctx context.Context, job placement.Job) (*placement.Plan, error) {
	// A value that the wire cannot carry, such as an unknown policy, gets its own message this way.
	if err := job.Validate(); err != nil {
		return nil, err
	}
	response, err := c.api.CreatePlan(ctx, &pb.CreatePlanRequest{Job: wire.EncodeJob(job)})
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
	response, err := c.api.GetPlan(ctx, request)
	if err != nil {
		return nil, err
	}
	return wire.DecodePlan(response.GetPlan())
}

func (c *remote) Explain(ctx context.Context, planID string, rank int, device string) (*explain.Explanation, error) {
	response, err := c.api.ExplainRank(ctx, &pb.ExplainRankRequest{PlanId: planID, Rank: int64(rank), Device: device})
	if err != nil {
		return nil, err
	}
	return wire.DecodeExplanation(response.GetExplanation())
}

func (c *remote) Close() error { return c.servers.close() }
