package wire

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/explain"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
	pb "github.com/railyard-hpc/railyard/proto/railyard/v1"
)

// roundTrip fails when the model has a field or a constant that the wire lacks.
func roundTrip[T any, M proto.Message](t *testing.T, encode func(*T) M, convert func(*decoder, M) *T) {
	c := modelConstants(t)
	rapid.Check(t, func(t *rapid.T) {
		want := arbitrary[T](t, c)
		sent := encode(want)
		data, err := proto.Marshal(sent)
		received := sent.ProtoReflect().New().Interface().(M)
		if err := errors.Join(err, proto.Unmarshal(data, received)); err != nil {
			t.Fatal(err)
		}
		got, err := decode(received, convert)
		if err != nil {
			t.Fatalf("add the model's new constant to proto/: %v", err)
		}
		if diff := registrytest.Diff(want, got); diff != "" {
			t.Fatalf("add the model's new field to proto/ and to this package (-sent +received):\n%s", diff)
		}
	})
}

func TestMachineRoundTrip(t *testing.T) {
	roundTrip(t, func(machine *topology.Machine) *pb.Machine {
		machine.Hostname = ""
		return EncodeMachine(machine)
	}, (*decoder).machine)
}

func TestJobRoundTrip(t *testing.T) {
	roundTrip(t, func(job *placement.Job) *pb.Job { return EncodeJob(*job) },
		func(d *decoder, m *pb.Job) *placement.Job { return new(d.job(m)) })
}

func TestPlanRoundTrip(t *testing.T) {
	roundTrip(t, EncodePlan, func(d *decoder, m *pb.Plan) *placement.Plan { return d.plan(m, each(m.GetTopologies(), d.topology)) })
}

func TestExplanationRoundTrip(t *testing.T) {
	roundTrip[explain.Explanation](t, EncodeExplanation, (*decoder).explanation)
}

func TestNodeRoundTrip(t *testing.T) {
	roundTrip(t, func(node *topology.Host) *pb.GetNodeResponse {
		return &pb.GetNodeResponse{Node: EncodeNode(node), Topology: EncodeTopology(node.Topology)}
	}, func(d *decoder, m *pb.GetNodeResponse) *topology.Host {
		return new(d.node(m.GetNode(), d.topology(m.GetTopology())))
	})
}

func everyConstant[T ~string, E ~int32](t *testing.T, c constants, e enum[T, E]) {
	values := c[fmt.Sprintf("%T", T(""))]
	if len(values) != len(e.names)-1 {
		t.Errorf("%T has %d constants in the model, and %d in proto/", T(""), len(values), len(e.names)-1)
	}
	for _, value := range values {
		var d decoder
		if got := e.decode(&d, e.encode(T(value))); got != T(value) {
			t.Errorf("%T %q comes back as %q; add it to proto/", got, value, got)
		}
	}
}

func TestEveryConstantIsOnTheWire(t *testing.T) {
	c := modelConstants(t)
	everyConstant(t, c, causes)
	everyConstant(t, c, gpuVendors)
	everyConstant(t, c, limits)
	everyConstant(t, c, networks)
	everyConstant(t, c, policies)
	everyConstant(t, c, portStates)
	everyConstant(t, c, reasons)
}

// The digest stands in for equality wherever like nodes are kept or solved once.
func TestDigestsAgreeWithEquality(t *testing.T) {
	c := modelConstants(t)
	rapid.Check(t, func(t *rapid.T) {
		node := arbitrary[topology.Node](t, c)
		same, _ := decode(EncodeTopology(node), (*decoder).topology)
		if registry.DigestOf(node) != registry.DigestOf(same) {
			t.Fatal("a node has another digest after a round trip")
		}
		for _, port := range same.Ports() {
			port.Rate += 1e-9
			if registry.DigestOf(node) == registry.DigestOf(same) {
				t.Fatal("nodes with different rates have one digest")
			}
		}
	})
}

func TestErrorsKeepKindAndText(t *testing.T) {
	for _, name := range modelConstants(t)["fault.Kind"] {
		kind := fault.Kind(name)
		// The outer kind is the one that counts, and a file's bytes may be in the text.
		sent := fmt.Errorf("n1: %w", kind.Errorf("100%% \xff: %w", fault.NotFound.Errorf("inner")))
		got := DecodeError(status.Convert(EncodeError(sent)))
		if !errors.Is(got, kind) || got.Error() != "n1: 100% \uFFFD: inner" {
			t.Errorf("%q comes back as %v", kind, got)
		}
	}
	for err, want := range map[error]codes.Code{
		context.Canceled: codes.Canceled, context.DeadlineExceeded: codes.DeadlineExceeded, errors.New("bug"): codes.Internal,
	} {
		if s := status.Convert(EncodeError(err)); s.Code() != want || DecodeError(s) != nil {
			t.Errorf("%v is sent as %v, want %v and no kind", err, s, want)
		}
	}
}
