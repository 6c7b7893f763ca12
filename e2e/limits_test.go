//go:build linux

package e2e

import (
	"bytes"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
	"github.com/railyard-hpc/railyard/internal/testenv"
	pb "github.com/railyard-hpc/railyard/proto/railyard/v1"
)

// capped runs a command with 1 GB of memory and that many seconds of CPU, which unlike the clock's do not depend on the load.
func capped(seconds int, command ...string) []string {
	return append([]string{"sh", "-c", fmt.Sprintf(`ulimit -d 976562 && ulimit -t %d && exec "$@"`, seconds), "sh"}, command...)
}

// oversizedExports returns exports that are past a limit, or claim to be, by the name of a file.
func oversizedExports(t *testing.T) map[string]string {
	export := string(registrytest.XML(t, registrytest.DualRail))
	inMachine := func(objects string) string {
		return strings.Replace(export, `<object type="Package"`, objects+`<object type="Package"`, 1)
	}
	var devices strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&devices, `<object type="PCIDev" pci_busid="%04x:01:00.0" pci_type="0207 [15b3:1003] [15b3:0050] 00">`+
			`<object type="OSDev" name="mlx5_%d" osdev_type="3"/></object>`, i+1, i)
	}
	return map[string]string{
		"matrix.xml":  strings.Replace(export, `nbobjs="4"`, `nbobjs="2000000000"`, 1),
		"nested.xml":  inMachine(strings.Repeat(`<object type="Group">`, 200_000)),
		"cpus.xml":    inMachine(`<object type="PU" os_index="2000000000" cpuset="0x1` + strings.Repeat(",0x0", 100_000) + `"/>`),
		"devices.xml": inMachine(devices.String()),
	}
}

func TestTheCommandRefusesWhatIsPastALimit(t *testing.T) {
	t.Parallel()
	b := newBench(t, library{})
	b.write("node.xml", string(registrytest.XML(t, registrytest.DualRail)))
	var unlike strings.Builder
	for i := range 2800 {
		fmt.Fprintf(&unlike, "n%d slots=%d\n", i, i+1)
	}
	b.write("unlike", unlike.String())
	b.write("rankfile", "rank 1099511627776=n1 slot=0\n")
	commands := []string{"show --topology /dev/zero", "show --topology node.xml --site /dev/zero", "node list --server 127.0.0.1:0 --ca /dev/zero"}
	for _, job := range []string{
		"--np 1099511627776", "--np 99999999999999999999999", "--hosts n[0-9999999999]", "--hosts n[1-131072]", "--hosts n1:1099511627776",
		"--hosts n1:20000 --bind-to none", "--map-by ppr:2000000000:core", "--cpu-set 0-2000000000",
		"--hostfile /dev/zero", "--from-rankfile /dev/zero", "--from-rankfile rankfile", "--hostfile unlike --bind-to none",
	} {
		commands = append(commands, "plan --topology node.xml "+job)
	}
	for name, export := range oversizedExports(t) {
		b.write(name, export)
		commands = append(commands, "show --topology "+name)
	}
	for _, command := range commands {
		if _, stderr, status := b.try(capped(1, words("railyard "+command)...)...); status != 1 && status != 2 || !namesALimit(stderr) {
			t.Errorf("%s: status %d and %.300q", command, status, stderr)
		}
	}
}

func namesALimit(message string) bool {
	return strings.Contains(message, " limit") && !strings.Contains(message, "goroutine")
}

// repeated is a request that holds count empty messages or strings at a path of field numbers.
func repeated(count int, path ...protowire.Number) proto.Message {
	data := bytes.Repeat(append(protowire.AppendTag(nil, path[len(path)-1], protowire.BytesType), 0), count)
	for i := len(path) - 2; i >= 0; i-- {
		data = protowire.AppendBytes(protowire.AppendTag(nil, path[i], protowire.BytesType), data)
	}
	var request emptypb.Empty
	request.ProtoReflect().SetUnknown(data)
	return &request
}

func TestTheServerRefusesWhatIsPastALimit(t *testing.T) {
	t.Parallel()
	b := newBench(t, library{})
	address := "unix://" + b.path("socket")
	b.start(capped(120, testenv.Railyardd(t), "--listen", address, "--data", "data")...)
	register := words("railyard node register --name n1 --server "+address+" --topology", testenv.Example(registrytest.DualRail))
	b.await("the server", func() bool {
		_, _, status := b.try(register...)
		return status == 0
	})
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	b.must(err)
	defer conn.Close()

	type call struct {
		method  string
		request proto.Message
	}
	export := func(xml string) call {
		return call{"RegisterNode", &pb.RegisterNodeRequest{Name: "n2", Source: &pb.RegisterNodeRequest_HwlocXml{HwlocXml: []byte(xml)}}}
	}
	plan := func(job *pb.Job) call { return call{"CreatePlan", &pb.CreatePlanRequest{Job: job}} }
	calls := map[string]call{
		"ranks":                 plan(&pb.Job{Hosts: "n1", Mapping: &pb.Mapping{Ranks: new(int64(1 << 40))}}),
		"hosts":                 plan(&pb.Job{Hosts: "n[0-9999999999]"}),
		"excluded names":        plan(&pb.Job{Hosts: "n1", Options: &pb.Options{Exclude: make([]string, 100_000)}}),
		"reach":                 {"GetReach", &pb.GetReachRequest{Hosts: "n[0-9999999999]"}},
		"a long export":         export(strings.Repeat(" ", 40<<20)),
		"a long name":           {"GetNode", &pb.GetNodeRequest{Name: strings.Repeat("n", 30<<20)}},
		"15 million hosts":      {"CreatePlan", repeated(15e6, 1, 2)},
		"900,000 hosts":         {"CreatePlan", repeated(900e3, 1, 2)},
		"15 million ports":      {"RegisterNode", repeated(15e6, 3, 1, 7, 4)},
		"15 million leases":     {"ReportLeases", repeated(15e6, 2)},
		"half a million leases": {"ReportLeases", repeated(500e3, 2)},
	}
	for name, xml := range oversizedExports(t) {
		calls[name] = export(xml)
	}
	// Several at once, since it is their sum that the server must survive.
	for name, c := range calls {
		var callers sync.WaitGroup
		began := time.Now()
		for range 6 {
			callers.Go(func() {
				err := conn.Invoke(t.Context(), "/railyard.v1.RailyardService/"+c.method, c.request, &emptypb.Empty{})
				if status.Code(err) != codes.ResourceExhausted {
					t.Errorf("%s: got %.300v", name, err)
				}
			})
		}
		callers.Wait()
		t.Logf("%s: all six refused in %v", name, time.Since(began))
	}
	b.run(register...)
}
