package server

import (
	"context"

	"google.golang.org/grpc"

	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/wire"
	"github.com/railyard-hpc/railyard/placement/topology"
	pb "github.com/railyard-hpc/railyard/proto/railyard/v1"
)

func (s service) RegisterNode(ctx context.Context, request *pb.RegisterNodeRequest) (*pb.RegisterNodeResponse, error) {
	node, err := s.register(ctx, request)
	if err != nil {
		return nil, err
	}
	s.changed(ctx, "node registered", "host", node.Name)
	return &pb.RegisterNodeResponse{Node: wire.EncodeNode(node), Topology: wire.EncodeTopology(node.Topology)}, nil
}

func (s service) register(ctx context.Context, request *pb.RegisterNodeRequest) (*topology.Host, error) {
	observedAt, err := wire.DecodeTime(request.GetObservedAt())
	if err != nil {
		return nil, err
	}
	if source, isXML := request.GetSource().(*pb.RegisterNodeRequest_HwlocXml); isXML {
		return s.registry().RegisterXML(ctx, request.GetName(), source.HwlocXml, observedAt)
	}
	machine, err := wire.DecodeMachine(request.GetMachine())
	if err != nil {
		return nil, err
	}
	return s.registry().Register(ctx, request.GetName(), machine, observedAt)
}

func (s service) ReportNode(ctx context.Context, request *pb.ReportNodeRequest) (*pb.ReportNodeResponse, error) {
	name, machine := request.GetName(), request.GetMachine()
	agent := registry.Agent{Fingerprint: request.GetFingerprint(), Heartbeat: request.GetHeartbeat().AsDuration()}
	if machine == nil {
		known, err := s.registry().Heartbeat(ctx, name, agent)
		return &pb.ReportNodeResponse{MachineNeeded: !known}, err
	}
	decoded, err := wire.DecodeMachine(machine)
	if err != nil {
		return nil, err
	}
	if err := s.registry().Report(ctx, name, agent, decoded); err != nil {
		return nil, err
	}
	s.changed(ctx, "node registered by its agent", "host", name)
	return &pb.ReportNodeResponse{}, nil
}

func (s service) ListNodes(request *pb.ListNodesRequest, stream grpc.ServerStreamingServer[pb.ListNodesResponse]) error {
	nodes, err := s.registry().Nodes(stream.Context(), request.GetWithAddresses())
	if err != nil {
		return err
	}
	return wire.SendNodes(nodes, stream.Send)
}

func (s service) GetNode(ctx context.Context, request *pb.GetNodeRequest) (*pb.GetNodeResponse, error) {
	node, err := s.registry().Node(ctx, request.GetName())
	if err != nil {
		return nil, err
	}
	return &pb.GetNodeResponse{Node: wire.EncodeNode(node), Topology: wire.EncodeTopology(node.Topology)}, nil
}

func (s service) RemoveNode(ctx context.Context, request *pb.RemoveNodeRequest) (*pb.RemoveNodeResponse, error) {
	if err := s.registry().RemoveNode(ctx, request.GetName()); err != nil {
		return nil, err
	}
	s.changed(ctx, "node removed", "host", request.GetName())
	return &pb.RemoveNodeResponse{}, nil
}

func (s service) DrainPort(ctx context.Context, request *pb.DrainPortRequest) (*pb.DrainPortResponse, error) {
	if err := s.registry().Drain(ctx, request.GetHost(), request.GetPort(), request.GetReason()); err != nil {
		return nil, err
	}
	s.changed(ctx, "port drained", "host", request.GetHost(), "port", request.GetPort(), "reason", request.GetReason())
	return &pb.DrainPortResponse{}, nil
}

func (s service) ResumePort(ctx context.Context, request *pb.ResumePortRequest) (*pb.ResumePortResponse, error) {
	if err := s.registry().Resume(ctx, request.GetHost(), request.GetPort()); err != nil {
		return nil, err
	}
	s.changed(ctx, "port resumed", "host", request.GetHost(), "port", request.GetPort())
	return &pb.ResumePortResponse{}, nil
}
