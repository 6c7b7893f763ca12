package server

import (
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	reflectionalphapb "google.golang.org/grpc/reflection/grpc_reflection_v1alpha"
	"google.golang.org/protobuf/proto"

	"github.com/railyard-hpc/railyard/internal/auth/caller"
	"github.com/railyard-hpc/railyard/internal/wire"
	"github.com/railyard-hpc/railyard/placement/fault"
	pb "github.com/railyard-hpc/railyard/proto/railyard/v1"
)

// rule says who may make a call and how much it may ask of the server.
type rule struct {
	who      audience
	maxBytes int
	load     load
}

// audience is who may make a call. The zero value is nobody, so an RPC without a rule is closed.
type audience int

const (
	nobody audience = iota
	// anyone includes a caller without credentials, such as a load balancer.
	anyone
	// known is every caller that has proved who it is. The handlers check who owns a plan or a job.
	known
	// thatNode is the node that the request names, and admins.
	thatNode
	admins
)

// load is how much work a call makes.
type load int

const (
	light load = iota
	// heavy grows with a job or the cluster, so a caller may have only a few such calls served at once.
	heavy
	// endless is a stream that may stay open.
	endless
)

const (
	smallRequest = 64 << 10
	nodeRequest  = 8 << 20
	largeRequest = wire.MaxMessageBytes
)

var rules = map[string]rule{
	pb.RailyardService_RegisterNode_FullMethodName: {thatNode, largeRequest, light},
	pb.RailyardService_ReportNode_FullMethodName:   {thatNode, nodeRequest, light},
	pb.RailyardService_ListNodes_FullMethodName:    {known, smallRequest, heavy},
	pb.RailyardService_GetNode_FullMethodName:      {known, smallRequest, light},
	pb.RailyardService_RemoveNode_FullMethodName:   {admins, smallRequest, light},
	pb.RailyardService_DrainPort_FullMethodName:    {admins, smallRequest, light},
	pb.RailyardService_ResumePort_FullMethodName:   {admins, smallRequest, light},

	pb.RailyardService_CreatePlan_FullMethodName:  {known, largeRequest, heavy},
	pb.RailyardService_GetPlan_FullMethodName:     {known, smallRequest, heavy},
	pb.RailyardService_ListRanks_FullMethodName:   {known, largeRequest, heavy},
	pb.RailyardService_ExplainRank_FullMethodName: {known, smallRequest, heavy},

	pb.RailyardService_ReportLeases_FullMethodName: {thatNode, largeRequest, light},
	pb.RailyardService_ListLeases_FullMethodName:   {known, smallRequest, heavy},
	pb.RailyardService_GetReach_FullMethodName:     {known, nodeRequest, heavy},

	pb.RailyardService_Backup_FullMethodName: {admins, smallRequest, endless},

	healthpb.Health_Check_FullMethodName:                                   {anyone, smallRequest, light},
	healthpb.Health_List_FullMethodName:                                    {known, smallRequest, light},
	healthpb.Health_Watch_FullMethodName:                                   {known, smallRequest, endless},
	reflectionpb.ServerReflection_ServerReflectionInfo_FullMethodName:      {known, smallRequest, endless},
	reflectionalphapb.ServerReflection_ServerReflectionInfo_FullMethodName: {known, smallRequest, endless},
}

// admits judges a caller by its role, which needs none of the request to be read.
func (a audience) admits(who caller.Caller) error {
	switch {
	case a == nobody:
		return fault.Denied.Errorf("this call has no access rule, which is a bug; please report it")
	case a == anyone:
		return nil
	case who.Role == "":
		return fault.Denied.Errorf("the server does not know who is calling; give a client certificate, or call from a host that runs munged")
	case a == known || who.Role == caller.Admin || a == thatNode && who.Role == caller.Node:
		return nil
	case a == thatNode:
		return fault.Denied.Errorf("only a node itself or an admin may speak for it, and %s is a user; call as root on the node, or with the node's certificate", who.Name)
	}
	return fault.Denied.Errorf("only admins may do this, and %s is a %s; call as root on the server's host with --server %s, or with an admin's certificate", who.Name, who.Role, wire.DefaultAddress)
}

// hostOf returns the host that a request speaks for. One that names none speaks for no node.
func hostOf(request proto.Message) string {
	switch named := request.(type) {
	case interface{ GetHost() string }:
		return named.GetHost()
	case interface{ GetName() string }:
		return named.GetName()
	}
	return ""
}

func notOwner(who caller.Caller, what string) error {
	return fault.Denied.Errorf("%s does not belong to %s; ask its owner or an admin to read it", what, who.Name)
}
