package hwloc

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/testenv/truth"
	"github.com/railyard-hpc/railyard/placement/topology"
)

func realFiles(t testing.TB) []string {
	t.Helper()
	files, _ := filepath.Glob(filepath.Join(testenv.Topologies(t), "real", "*.xml"))
	if len(files) == 0 {
		t.Fatal("the folder of real machines has no real/*.xml")
	}
	return files
}

func readFile(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func mustParse[Text string | []byte](t testing.TB, xml Text) *topology.Machine {
	t.Helper()
	machine, err := Parse([]byte(xml))
	if err != nil {
		t.Fatal(err)
	}
	return machine
}

// cards describes the ports, with " | " between cards, such as "mlx4_0:1=infiniband,ib0 mlx4_0:2=roce".
func cards(node *topology.Node) string {
	var lines []string
	for _, card := range node.Cards {
		var ports []string
		for _, port := range card.Ports {
			line := fmt.Sprintf("%s=%s", port.Name(), port.Fabric.Network)
			if port.Netdev != "" {
				line += "," + port.Netdev
			}
			if port.Virtual {
				line += ",virtual"
			}
			if port.NoLID {
				line += ",no-lid"
			}
			ports = append(ports, line)
		}
		lines = append(lines, strings.Join(ports, " "))
	}
	return strings.Join(lines, " | ")
}

func gpus(node *topology.Node) string {
	var names []string
	for _, gpu := range node.GPUs {
		names = append(names, fmt.Sprintf("%s%d", gpu.Vendor, gpu.Index))
	}
	return strings.Join(names, " ")
}

func TestRealMachinesAgreeWithLibhwloc(t *testing.T) {
	for _, path := range realFiles(t) {
		name := strings.TrimSuffix(filepath.Base(path), ".xml")
		t.Run(name, func(t *testing.T) {
			node := mustParse(t, readFile(t, path)).Node
			truth.Check(t, node, filepath.Join(testenv.Topologies(t), "truth", name+".json"))
		})
	}
}

// The truth files do not say what kind of port each is.
func TestRealMachinesPorts(t *testing.T) {
	for name, want := range map[string]string{
		"sirocco-v1":    "mlx4_0:1=infiniband,ib0 mlx4_0:2=roce,p2p2",
		"mirage-v1":     "mlx4_0:1=infiniband,ib0 mlx4_0:2=roce,enp5s0d1",
		"multiport-v1":  "mlx4_0:1=roce,enp2s0 mlx4_0:2=infiniband,ib0 | mlx4_1:1=infiniband,ib1 mlx4_1:2=infiniband,ib2",
		"dancharia-v1":  "mlx4_0:1=roce,eth2 mlx4_0:2=roce,eth3 | mlx4_1:1=infiniband,ib0 mlx4_1:2=infiniband,ib1,no-lid",
		"lassen-v2":     "mlx5_0:1=infiniband,hsi0 mlx5_1:1=infiniband,hsi1 | mlx5_2:1=infiniband,hsi2 mlx5_3:1=infiniband,hsi3",
		"wolf-v1":       "hfi1_0:1=omni-path,ib0 | i40iw1:1=iwarp,eth0 i40iw0:1=iwarp,eth1 | hfi1_1:1=omni-path,ib1",
		"usnic-vfs-v3":  "usnic_0:1=usnic,eth4 | usnic_1:1=usnic,eth5 | usnic_2:1=usnic,eth6",
		"azure-hbv4-v2": "mlx5_ib0:1=infiniband,ib0,virtual | mlx5_an0:1=roce,eth1,virtual",
		"aws-p4d-v2":    "rdmap16s27:1=efa | rdmap32s27:1=efa | rdmap144s27:1=efa | rdmap160s27:1=efa",
		"uv2000-v2":     "mlx4_0:1=infiniband,ib0",
		"tioga-v2":      "",
	} {
		node := mustParse(t, readFile(t, filepath.Join(testenv.Topologies(t), "real", name+".xml"))).Node
		if got := cards(node); got != want || node.IOUnknown {
			t.Errorf("%s: got %q, want %q; IOUnknown is %v", name, got, want, node.IOUnknown)
		}
	}
}

func BenchmarkParse(b *testing.B) {
	data := readFile(b, testenv.Example("eight-rail-gpu.xml"))
	b.SetBytes(int64(len(data)))
	b.ReportAllocs()
	for b.Loop() {
		if _, err := Parse(data); err != nil {
			b.Fatal(err)
		}
	}
}

// Wolf's two Omni-Path cards share a system image GUID, and Ulna's Ethernet ports share one of zero.
func TestUnfitPortsAndSharedCablesOfRealMachines(t *testing.T) {
	const lassen = "mlx5_0=1 mlx5_1=2 mlx5_2=1 mlx5_3=2"
	want := map[string]string{
		"aws-p6-v2.xml":         "ibp115s0f0=board-internal ibp116s0f0=board-internal",
		"azure-hbv4-v2.xml":     "mlx5_an0=no-gid",
		"daos-slingshot-v2.xml": "Slingshot",
		"tioga-v2.xml":          "Slingshot",
		"lassen-v1.xml":         lassen,
		"lassen-v2.xml":         lassen,
		"ulna-v1.xml":           "mlx5_0=1 mlx5_3=1",
	}
	for _, file := range realFiles(t) {
		node := mustParse(t, readFile(t, file)).Node
		var marks []string
		if node.Slingshot {
			marks = append(marks, "Slingshot")
		}
		for _, port := range node.Ports() {
			if port.Unfit != "" {
				marks = append(marks, port.Device+"="+string(port.Unfit))
			}
			if port.Cable != 0 {
				marks = append(marks, fmt.Sprint(port.Device, "=", port.Cable))
			}
		}
		if got, name := strings.Join(marks, " "), filepath.Base(file); got != want[name] {
			t.Errorf("%s: got %q, want %q", name, got, want[name])
		}
	}
}
