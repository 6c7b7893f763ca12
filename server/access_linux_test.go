package server_test

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"path"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/railyard-hpc/railyard/internal/auth/caller"
	"github.com/railyard-hpc/railyard/internal/auth/certs/certstest"
	"github.com/railyard-hpc/railyard/internal/auth/munge/mungetest"
	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/wire"
	"github.com/railyard-hpc/railyard/placement/site"
	pb "github.com/railyard-hpc/railyard/proto/railyard/v1"
	"github.com/railyard-hpc/railyard/server"
)

const ownerUID, strangerUID, adminUID, agentUID uint32 = 61001, 61002, 61003, 61004

// standing is what a caller is to the node, plan and job that the table's requests name.
type standing int

const (
	impostor standing = 1 << iota
	anonymous
	stranger
	owner
	otherNode
	thatNode
	admin

	known = stranger | owner | otherNode | thatNode | admin
)

func (allowed standing) answerTo(caller standing) codes.Code {
	if allowed&caller == 0 {
		return codes.PermissionDenied
	}
	return codes.OK
}

// cluster is a server that takes every kind of proof.
type cluster struct {
	running
	site   *certstest.Site
	munged string
}

func newCluster(t *testing.T) cluster {
	c := cluster{site: certstest.New(t), munged: mungetest.Start(t)}
	c.running = startTLS(t, c.site, newStore(t), server.Access{
		Admins: []uint32{adminUID}, Agents: []uint32{agentUID}, MungeSocket: c.munged, LookupHost: lookUp,
	})
	return c
}

func (c cluster) withCertificate(t *testing.T, file string) *grpc.ClientConn {
	return over(t, handshake(t, c.site, thisNodeAddress, c.TCP, file))
}

func (c cluster) withMunge(t *testing.T, munged string, uid uint32, from string) *grpc.ClientConn {
	conn := handshake(t, c.site, from, c.TCP, "")
	return over(t, conn, credentialFor(t, conn, munged, uid))
}

type sampleCaller struct {
	name     string
	standing standing
	connect  func(*testing.T) *grpc.ClientConn
}

func (c cluster) callers(t *testing.T) []sampleCaller {
	type connect = func(*testing.T) *grpc.ClientConn
	socket := func(uid uint32) connect {
		return func(t *testing.T) *grpc.ClientConn { return onSocket(t, c.Socket, uid) }
	}
	file := func(path string) connect {
		return func(t *testing.T) *grpc.ClientConn { return c.withCertificate(t, path) }
	}
	certificate := func(role caller.Role, name string, uid *uint32) connect {
		return file(c.site.Client(t, caller.Caller{Role: role, Name: name, UID: uid}))
	}
	munge := func(munged string, uid uint32, from string) connect {
		return func(t *testing.T) *grpc.ClientConn { return c.withMunge(t, munged, uid, from) }
	}
	boss := caller.Caller{Role: caller.Admin, Name: "boss"}
	return []sampleCaller{
		{"socket, root", admin, socket(0)},
		{"socket, listed admin", admin, socket(adminUID)},
		{"socket, agent's user", thatNode, socket(agentUID)},
		{"socket, owner", owner, socket(ownerUID)},
		{"socket, other user", stranger, socket(strangerUID)},

		{"certificate, admin", admin, certificate(caller.Admin, "carol", nil)},
		{"certificate, that node", thatNode, certificate(caller.Node, thisNode(), nil)},
		{"certificate, other node", otherNode, certificate(caller.Node, "other", nil)},
		{"certificate, node with the owner's name", otherNode, certificate(caller.Node, "alice", nil)},
		{"certificate, owner", owner, certificate(caller.User, "alice", new(ownerUID))},
		{"certificate, other user", stranger, certificate(caller.User, "bob", new(strangerUID))},
		{"certificate, user with the node's name", stranger, certificate(caller.User, thisNode(), nil)},
		{"certificate, expired", impostor, file(c.site.ClientFor(t, boss, -time.Hour))},
		{"certificate, other site's", impostor, file(certstest.New(t).Client(t, boss))},
		{"certificate, without a role", impostor, certificate("guest", "dave", nil)},
		{"certificate, the server's", impostor, file(c.site.Server)},

		{"MUNGE, listed admin", admin, munge(c.munged, adminUID, otherNodeAddress)},
		{"MUNGE, root on that node", thatNode, munge(c.munged, 0, thisNodeAddress)},
		{"MUNGE, agent's user on that node", thatNode, munge(c.munged, agentUID, thisNodeAddress)},
		{"MUNGE, root on another node", otherNode, munge(c.munged, 0, otherNodeAddress)},
		{"MUNGE, owner", owner, munge(c.munged, ownerUID, thisNodeAddress)},
		{"MUNGE, other user on that node", stranger, munge(c.munged, strangerUID, thisNodeAddress)},
		{"MUNGE, other key", impostor, munge(mungetest.Start(t), adminUID, thisNodeAddress)},
		{"MUNGE, no credential at all", impostor, func(t *testing.T) *grpc.ClientConn {
			return over(t, handshake(t, c.site, thisNodeAddress, c.TCP, ""), grpc.WithPerRPCCredentials(credential("--help")))
		}},

		{"TLS alone", anonymous, file("")},
	}
}

// invoke makes a call of any kind, as far as its first answer.
func invoke(ctx context.Context, conn *grpc.ClientConn, method string, request proto.Message) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, method)
	if err == nil {
		err = stream.SendMsg(request)
	}
	if err == nil || errors.Is(err, io.EOF) {
		err = stream.RecvMsg(&emptypb.Empty{})
	}
	return err
}

func TestEveryRPCAgainstEveryCaller(t *testing.T) {
	c, host := newCluster(t), thisNode()
	machine := wire.EncodeMachine(registrytest.Machine(t, registrytest.DualRail))
	register := &pb.RegisterNodeRequest{Name: host, Source: &pb.RegisterNodeRequest_Machine{Machine: machine}}
	leases := &pb.ReportLeasesRequest{Host: host, Leases: []*pb.Lease{
		{Job: 1, Host: host, User: "alice", Uid: new(ownerUID), State: pb.LeaseState_LEASE_STATE_HELD},
		{Job: 2, Host: host, User: "alice", Uid: new(ownerUID), State: pb.LeaseState_LEASE_STATE_ENDED},
	}}
	root := pb.NewRailyardServiceClient(onSocket(t, c.Socket, 0))
	restore := func(t *testing.T) {
		_, err := root.RegisterNode(t.Context(), register)
		testenv.Must(t, err)
		_, err = root.ReportLeases(t.Context(), leases)
		testenv.Must(t, err)
	}
	restore(t)
	job := &pb.Job{Hosts: host}
	made, err := pb.NewRailyardServiceClient(onSocket(t, c.Socket, ownerUID)).CreatePlan(t.Context(), &pb.CreatePlanRequest{Job: job})
	testenv.Must(t, err)
	plan := made.GetPlan().GetId()

	type row struct {
		request proto.Message
		allowed standing
	}
	table := map[string][]row{
		"RegisterNode": {{register, thatNode | admin}},
		"ReportNode":   {{&pb.ReportNodeRequest{Name: host, Fingerprint: "f", Heartbeat: durationpb.New(time.Hour), Machine: machine}, thatNode | admin}},
		"ListNodes":    {{&pb.ListNodesRequest{}, known}},
		"GetNode":      {{&pb.GetNodeRequest{Name: host}, known}},
		"RemoveNode":   {{&pb.RemoveNodeRequest{Name: host}, admin}},
		"DrainPort":    {{&pb.DrainPortRequest{Host: host, Port: "mlx4_0:2"}, admin}},
		"ResumePort":   {{&pb.ResumePortRequest{Host: host, Port: "mlx4_0:2"}, admin}},
		"CreatePlan":   {{&pb.CreatePlanRequest{Job: job}, known}},
		"GetPlan":      {{&pb.GetPlanRequest{Id: plan}, owner | admin}},
		"ExplainRank":  {{&pb.ExplainRankRequest{PlanId: plan}, owner | admin}},
		"ListRanks": {
			{&pb.ListRanksRequest{Plan: &pb.ListRanksRequest_Job{Job: job}}, known},
			{&pb.ListRanksRequest{Plan: &pb.ListRanksRequest_PlanId{PlanId: plan}}, owner | admin},
		},
		"ReportLeases": {{leases, thatNode | admin}},
		"ListLeases": {
			{&pb.ListLeasesRequest{}, known},
			{&pb.ListLeasesRequest{Job: 1}, known},
			{&pb.ListLeasesRequest{Job: 1, Journals: true}, owner | thatNode | admin},
			{&pb.ListLeasesRequest{Job: 2}, owner | thatNode | admin},
		},
		"Backup":   {{&pb.BackupRequest{}, admin}},
		"GetReach": {{&pb.GetReachRequest{Hosts: host}, known}},

		"Check":                {{&emptypb.Empty{}, known | anonymous}},
		"List":                 {{&emptypb.Empty{}, known}},
		"Watch":                {{&emptypb.Empty{}, known}},
		"ServerReflectionInfo": {{&reflectionpb.ServerReflectionRequest{MessageRequest: &reflectionpb.ServerReflectionRequest_ListServices{}}, known}},
	}
	methods := c.Methods()
	for _, method := range methods {
		if table[path.Base(method)] == nil {
			t.Fatalf("%s is new: give it a rule in rules.go, and rows in this table", method)
		}
	}

	for _, kind := range c.callers(t) {
		t.Run(kind.name, func(t *testing.T) {
			conn := kind.connect(t)
			// Under MUNGE the server learns a node's name from its reports. The table judges this call too.
			_ = invoke(t.Context(), conn, pb.RailyardService_ReportLeases_FullMethodName, leases)
			for _, method := range methods {
				for _, row := range table[path.Base(method)] {
					// The server hangs up on an impostor.
					if kind.standing == impostor {
						conn = kind.connect(t)
					}
					want := row.allowed.answerTo(kind.standing)
					if err := invoke(t.Context(), conn, method, row.request); status.Code(err) != want {
						t.Errorf("%s %.60v: got %v, want %v", method, row.request, err, want)
					}
					if want == codes.OK && row.allowed&stranger == 0 {
						restore(t)
					}
				}
			}
		})
	}
}

func list(t *testing.T, conn *grpc.ClientConn) error {
	_, err := receiveAll(pb.NewRailyardServiceClient(conn).ListNodes(t.Context(), &pb.ListNodesRequest{}))
	return err
}

func TestAMungeCredentialHoldsOnOneConnectionOnly(t *testing.T) {
	c := newCluster(t)
	second := startTLS(t, c.site, newStore(t), server.Access{MungeSocket: c.munged})

	own := handshake(t, c.site, thisNodeAddress, c.TCP, "")
	used := credentialFor(t, own, c.munged, adminUID)
	// To a munged on another host, a used credential looks like these.
	unused := []grpc.DialOption{credentialFor(t, own, c.munged, adminUID), credentialFor(t, own, c.munged, adminUID)}
	conn := over(t, own, used)
	// munged decodes a credential once, so these also show that only the first call asks it.
	for range 3 {
		testenv.Must(t, list(t, conn))
	}
	for i, address := range []string{c.TCP, second.TCP} {
		wantStatus(t, list(t, over(t, handshake(t, c.site, thisNodeAddress, address, ""), used)), codes.PermissionDenied, "replayed")
		wantStatus(t, list(t, over(t, handshake(t, c.site, thisNodeAddress, address, ""), unused[i])), codes.PermissionDenied, "not made for this connection")
	}
}

func TestAServerThatCannotCheckMungeSaysSo(t *testing.T) {
	c := newCluster(t)
	for says, tc := range map[string]struct {
		access server.Access
		code   codes.Code
	}{
		"takes no MUNGE":     {server.Access{NoMunge: true, MungeSocket: c.munged}, codes.PermissionDenied},
		"start munged there": {server.Access{MungeSocket: c.munged + ".absent"}, codes.Unavailable},
	} {
		c.running = startTLS(t, c.site, newStore(t), tc.access)
		wantStatus(t, list(t, c.withMunge(t, c.munged, ownerUID, thisNodeAddress)), tc.code, says)
	}
}

func TestRootUnderMungeSpeaksOnlyForItsAddress(t *testing.T) {
	c := newCluster(t)
	api := pb.NewRailyardServiceClient(c.withMunge(t, c.munged, 0, otherNodeAddress))
	hosts := []string{"other", thisNode(), "unknown", "unlucky", "", "other"}
	var got []codes.Code
	for _, host := range hosts {
		_, err := api.ReportLeases(t.Context(), &pb.ReportLeasesRequest{Host: host})
		got = append(got, status.Code(err))
	}
	if want := []codes.Code{codes.OK, codes.PermissionDenied, codes.PermissionDenied, codes.Unavailable, codes.InvalidArgument, codes.OK}; !slices.Equal(got, want) {
		t.Errorf("%q gave %v, want %v", hosts, got, want)
	}
}

func TestACertificateSpeaksForItsHostUnderAnyName(t *testing.T) {
	c := newCluster(t)
	for _, host := range []string{"n1.a.org", "n1.b.org", "n2.b.org", "n3"} {
		testenv.Must(t, errorOf(dial(t, c.Socket).Register(t.Context(), host, registrytest.Machine(t, registrytest.DualRail))))
	}
	for names, want := range map[[2]string]codes.Code{
		{"n3.a.org", "N3"}: codes.OK, {"n3", "n3.a.org"}: codes.OK, {"n2", "n2.b.org"}: codes.OK, {"n4.a.org", "n4"}: codes.OK,
		{"n1.a.org", "n1.b.org"}: codes.PermissionDenied, {"n1", "n1.b.org"}: codes.PermissionDenied, {"n2.a.org", "n2"}: codes.PermissionDenied,
	} {
		api := pb.NewRailyardServiceClient(c.withCertificate(t, c.site.Client(t, caller.Caller{Role: caller.Node, Name: names[0]})))
		if _, err := api.ReportLeases(t.Context(), &pb.ReportLeasesRequest{Host: names[1]}); status.Code(err) != want {
			t.Errorf("%s for %s gave %v, want %v", names[0], names[1], err, want)
		}
	}
}

func TestANodeDoesNotReadTheJobsOfItsNamesakeInAnotherDomain(t *testing.T) {
	c := newCluster(t)
	testenv.Must(t, errorOf(dial(t, c.Socket).Register(t.Context(), "n2.b.org", registrytest.Machine(t, registrytest.DualRail))))
	root := pb.NewRailyardServiceClient(onSocket(t, c.Socket, 0))
	for i, tc := range []struct {
		node, ranOn string
		want        codes.Code
	}{
		{"n1.a.org", "n1.b.org", codes.PermissionDenied}, {"n1.a.org", "n1", codes.OK},
		{"n2.a.org", "n2", codes.PermissionDenied}, {"n2.b.org", "n2", codes.OK},
	} {
		lease := &pb.Lease{Job: uint32(i + 1), Host: tc.ranOn, User: "alice", State: pb.LeaseState_LEASE_STATE_ENDED}
		testenv.Must(t, errorOf(root.ReportLeases(t.Context(), &pb.ReportLeasesRequest{Host: tc.ranOn, Leases: []*pb.Lease{lease}})))
		api := pb.NewRailyardServiceClient(c.withCertificate(t, c.site.Client(t, caller.Caller{Role: caller.Node, Name: tc.node})))
		// Having spoken for the short name, where that is allowed, must not widen what it reads.
		_, _ = api.ReportLeases(t.Context(), &pb.ReportLeasesRequest{Host: tc.node[:2]})
		if _, err := receiveAll(api.ListLeases(t.Context(), &pb.ListLeasesRequest{Job: lease.GetJob()})); status.Code(err) != tc.want {
			t.Errorf("%s reading a job of %s gave %v, want %v", tc.node, tc.ranOn, err, tc.want)
		}
	}
}

func TestANewAuthorityEndsTheOldOnesConnections(t *testing.T) {
	c := cluster{site: certstest.New(t)}
	c.running = startTLS(t, c.site, newStore(t), server.Access{})
	alice := caller.Caller{Role: caller.User, Name: "alice"}
	conn := c.withCertificate(t, c.site.Client(t, alice))
	reload := func() {
		c.Reload(func() (*site.Site, *server.TLS, error) { return nil, tlsOf(t, c.site), nil })
	}
	testenv.Must(t, list(t, conn))
	reload()
	testenv.Must(t, list(t, conn))

	c.site = certstest.New(t)
	reload()
	wantStatus(t, list(t, conn), codes.PermissionDenied, "unknown authority")
	testenv.Must(t, list(t, c.withCertificate(t, c.site.Client(t, alice))))
}

func TestACallerHasOnlySoManyConnections(t *testing.T) {
	s := startTLS(t, certstest.New(t), newStore(t), server.Access{})
	var last *grpc.ClientConn
	for range server.MaxConnections {
		last = onSocket(t, s.Socket, ownerUID)
		testenv.Must(t, list(t, last))
	}
	wantStatus(t, list(t, onSocket(t, s.Socket, ownerUID)), codes.ResourceExhausted, "2048 connections")
	testenv.Must(t, list(t, onSocket(t, s.Socket, strangerUID)))
	last.Close()
	for list(t, onSocket(t, s.Socket, ownerUID)) != nil {
		time.Sleep(10 * time.Millisecond)
	}
}

func TestAnOriginHasOnlySoManyUnprovenConnections(t *testing.T) {
	site := certstest.New(t)
	s := startTLS(t, site, newStore(t), server.Access{})
	silent := make([]net.Conn, server.MaxConnections+1)
	closed := make(chan struct{}, len(silent))
	for i := range silent {
		conn, err := net.Dial("tcp", s.TCP)
		testenv.Must(t, err)
		defer conn.Close()
		silent[i] = conn
		go func() {
			_, _ = conn.Read(make([]byte, 1))
			closed <- struct{}{}
		}()
	}
	<-closed
	handshake(t, site, "127.0.0.2", s.TCP, "").Close()
	if more := len(closed); more > 0 {
		t.Errorf("%d connections were closed, of which one was past the limit", more+1)
	}

	for _, conn := range silent {
		conn.Close()
	}
	// Trusting no CA, the client gets as far as refusing the server's certificate.
	for answered := false; !answered; time.Sleep(10 * time.Millisecond) {
		_, err := tls.Dial("tcp", s.TCP, &tls.Config{})
		_, answered = errors.AsType[*tls.CertificateVerificationError](err)
	}
}
