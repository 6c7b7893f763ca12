package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/railyard-hpc/railyard/internal/discover/sysfs/sysfstest"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/testenv/servertest"
	"github.com/railyard-hpc/railyard/placement/topology"
	"github.com/railyard-hpc/railyard/server"
)

// These tests run the commands on made-up machines of the kinds that public bug reports describe.

type nic = sysfstest.NIC

const gpuJob = " -H n1,n2 --gpus-per-rank 1"

// roceRails returns mlx5_0, mlx5_1 and so on, each with its number in the address, such as 10.%d.0.1/24.
func roceRails(count int, address string, gateway bool) []nic {
	rails := make([]nic, count)
	for k := range rails {
		rails[k] = nic{Name: fmt.Sprint("mlx5_", k), Network: topology.RoCE, IP: fmt.Sprintf(address, k), Gateway: gateway}
	}
	return rails
}

func gpuNode(t *testing.T, gpusEach int, rails []nic) *sysfstest.Tree {
	tree := sysfstest.Bare(t, 2, 8)
	tree.AddGPURails(gpusEach, rails...)
	return tree
}

func firstPorts(nics []nic) (ports []string) {
	for _, each := range nics {
		ports = append(ports, each.Name+":1")
	}
	return ports
}

func decoded[T any](t *testing.T, command string) (doc T) {
	t.Helper()
	testenv.Must(t, json.Unmarshal([]byte(output(t, strings.Fields(command+" --format json")...)), &doc))
	return doc
}

type plannedJob struct {
	Notes   []struct{ Text string }
	Ranks   []struct{ Ports []string }
	Layouts []struct {
		Prediction struct {
			WorstShare float64 `json:"worst_share_gbps"`
			Bottleneck string
		}
	}
}

// wantRankPorts checks the ports of the first ranks of a plan, each joined by commas.
func wantRankPorts(t *testing.T, flags string, want ...string) {
	t.Helper()
	var got []string
	for _, rank := range decoded[plannedJob](t, "plan "+flags).Ranks[:len(want)] {
		got = append(got, strings.Join(rank.Ports, ","))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func rankVariables(t *testing.T, flags string) (ranks []map[string]string) {
	t.Helper()
	for line := range strings.Lines(output(t, strings.Fields("plan --mpi openmpi-4.1 --format env "+flags)...)) {
		variables := map[string]string{}
		for word := range strings.FieldsSeq(line) {
			name, value, _ := strings.Cut(word, "=")
			variables[name] = strings.Trim(value, "'")
		}
		ranks = append(ranks, variables)
	}
	return ranks
}

// complaints returns the details of doctor's warnings, by check.
func complaints(t *testing.T, flags string) map[string]string {
	t.Helper()
	type report struct {
		Checks []struct{ ID, Status, Detail string }
	}
	details := map[string]string{}
	for _, check := range decoded[report](t, "doctor "+flags).Checks {
		if check.Status == "warn" {
			details[check.ID] = check.Detail
		}
	}
	return details
}

func wantToSay(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q is missing from:\n%s", word, text)
		}
	}
}

func TestMachineWithAMDPartitions(t *testing.T) {
	tree := sysfstest.Bare(t, 4, 6)
	for socket := range 4 {
		tree.AddGPU(tree.Slot(socket, sysfstest.Gen5x16), topology.AMD, 6)
	}
	for _, source := range []string{"--root " + tree.Root, "--topology " + tree.XML()} {
		for socket, variables := range rankVariables(t, source+" -H n1 -np 4 --map-by socket --gpus-per-rank 1")[:4] {
			if device, err := strconv.Atoi(variables["ROCR_VISIBLE_DEVICES"]); err != nil || device/6 != socket {
				t.Errorf("%s: the rank on socket %d gets %v", source, socket, variables)
			}
		}
	}
}

func TestMachineWithARPFlux(t *testing.T) {
	tree := gpuNode(t, 1, roceRails(4, "10.0.0.1%d/24", false))
	tree.SetIPv4("accept_local", 1)
	wantToSay(t, complaints(t, "--root "+tree.Root)["arp-flux"], "ARP", "mlx5_3:1")
	tree.SetIPv4("arp_ignore", 1)
	if left := complaints(t, "--root "+tree.Root); len(left) > 0 {
		t.Errorf("once mended: %v", left)
	}
}

func TestMachineWithABond(t *testing.T) {
	tree := sysfstest.Bare(t, 2, 8)
	tree.AddNIC(tree.Slot(0, sysfstest.Gen4x16), nic{Name: "mlx5_bond_0", Network: topology.RoCE, Rate: 100, IP: "10.0.0.1/24", Netdev: "bond0"})
	tree.Bond("bond0", "802.3ad 4", 100, 2, 0)
	job := decoded[plannedJob](t, "plan -H n1:1,n2:1 --root "+tree.Root)
	if prediction := job.Layouts[0].Prediction; prediction.WorstShare > 100 {
		wantToSay(t, strings.ReplaceAll(fmt.Sprint(job.Notes, prediction.Bottleneck), "mlx5_bond_0", ""), "bond")
	}
	wantToSay(t, output(t, "show", "--root", tree.Root), "sum of 2 links")
	wantToSay(t, output(t, "show", "--format", "svg", "--root", tree.Root), "RoCE bond 200")
	wantToSay(t, output(t, "show", "--format", "json", "--root", tree.Root), `"bond_members": 2`)
	tree.Bond("bond0", "802.3ad 4", 100, 2, 1)
	wantToSay(t, complaints(t, "--root "+tree.Root)["bond-members"], "bond0m1")
}

func TestMachineWithAPortWithoutAddress(t *testing.T) {
	tree := sysfstest.Bare(t, 1, 20)
	for _, half := range []nic{{Name: "rocep1s0f0", IP: "10.0.0.1/24"}, {Name: "roceP2p1s0f0"}} {
		half.Network, half.Rate, half.Chip = topology.RoCE, 200, 1
		tree.AddNIC(tree.Slot(0, sysfstest.Gen4x8), half)
	}
	said := complaints(t, "--root "+tree.Root)
	wantToSay(t, said["roce-address"], "roceP2p1s0f0", "IP address")
	if len(said) > 1 {
		t.Errorf("doctor also warns: %v", said)
	}
	wantRankPorts(t, "-H n1:1,n2:1 --root "+tree.Root, "rocep1s0f0:1")
}

func TestMachineWithMoreEthernetThanInfiniBand(t *testing.T) {
	tree := sysfstest.Bare(t, 2, 8)
	slow, fast := tree.Slot(0, sysfstest.Gen3x8), tree.Slot(1, sysfstest.Gen4x16)
	tree.AddNIC(slow, nic{Name: "rocep33s0f0", Network: topology.RoCE, State: topology.Down})
	tree.AddNIC(slow.Function(1), nic{Name: "rocep33s0f1", Network: topology.RoCE, Rate: 25, IP: "10.1.0.1/24"})
	tree.AddNIC(fast, nic{Name: "ibp129s0f0", Rate: 100})
	tree.AddNIC(fast.Function(1), nic{Name: "rocep129s0f1", Network: topology.RoCE, Rate: 100, IP: "10.2.0.1/24"})
	wantRankPorts(t, "-H n1:4,n2:4 --root "+tree.Root, slices.Repeat([]string{"ibp129s0f0:1"}, 8)...)
}

func TestMachineWhoseOpenMPIMissesTheBinding(t *testing.T) {
	tree := sysfstest.Bare(t, 2, 16)
	var log strings.Builder
	for rank, cores := range []string{"0-15", "16-31"} {
		tree.AddNIC(tree.Slot(rank, sysfstest.Gen4x8), nic{Name: fmt.Sprint("hfi1_", rank), Network: topology.OmniPath})
		fmt.Fprintf(&log, "[n1:10%d] MCW rank %[1]d bound to NM%[1]d:SK%[1]d:L3%[1]d:L2%s:L1%[2]s:CR%[2]s:HT%[2]s\n", rank, cores)
		for _, card := range []int{1, 0} {
			fmt.Fprintf(&log, "[n1:10%d] Checking distance from this process to device=hfi1_%d\n[n1:10%[1]d] Process is not bound: distance to device is 0.000000\n", rank, card)
		}
	}
	file := filepath.Join(t.TempDir(), "job.out")
	testenv.Must(t, os.WriteFile(file, []byte(log.String()), 0o644))
	type judged struct {
		Ranks []struct{ Verdict, Cause string }
	}
	if got := fmt.Sprint(decoded[judged](t, "explain --log "+file+" --topology "+tree.XML()).Ranks); got != "[{wrong taken-as-unbound} {wrong taken-as-unbound}]" {
		t.Error(got)
	}
}

// With its mapping on, NVSHMEM takes the listed devices in turn, whatever is near.
func TestMachineWithTwoGPUsForEachNVSHMEMDevice(t *testing.T) {
	tree := gpuNode(t, 2, roceRails(4, "10.1.%d.1/24", false))
	for pe, variables := range rankVariables(t, "--root "+tree.Root+gpuJob)[:8] {
		listed := strings.Split(variables["NVSHMEM_HCA_LIST"], ",")
		if slices.Sort(listed); variables["NVSHMEM_ENABLE_NIC_PE_MAPPING"] == "1" {
			listed = listed[pe%len(listed):][:1]
		}
		wantToSay(t, strings.Join(listed, ","), fmt.Sprint("mlx5_", pe/2))
	}
}

func TestMachineWithAnNVSwitchBridge(t *testing.T) {
	tree := sysfstest.Bare(t, 2, 8)
	for k := range 8 {
		tree.AddGPU(tree.Slot(k/4, sysfstest.Gen5x16), topology.NVIDIA, 1)
	}
	bridge := tree.Slot(0, sysfstest.Gen4x2)
	for k := range 4 {
		tree.AddNIC(bridge.Function(k), nic{Name: fmt.Sprint("mlx5_", k), Rate: 100, Subsystem: 0x0087})
	}
	tree.AddNIC(tree.Slot(1, sysfstest.Gen5x16), nic{Name: "mlx5_4", Network: topology.RoCE, Rate: 200, IP: "10.0.0.1/24"})
	for _, source := range []string{"--root " + tree.Root, "--topology " + tree.XML()} {
		wantRankPorts(t, source+gpuJob, slices.Repeat([]string{"mlx5_4:1"}, 16)...)
		if said := complaints(t, source); len(said) > 0 {
			t.Errorf("%s: doctor warns: %v", source, said)
		}
	}
	wantToSay(t, output(t, "show", "--root", tree.Root), "mlx5_0:1: not for jobs")
	wantToSay(t, output(t, "show", "--format", "svg", "--root", tree.Root), ">not for jobs<")
	wantToSay(t, output(t, "show", "--format", "json", "--root", tree.Root), `"unfit": "board-internal"`)
}

func TestMachineWithSocketDirectCards(t *testing.T) {
	tree := sysfstest.Bare(t, 2, 8)
	for k := range 4 {
		tree.AddNIC(tree.Slot(k/2, sysfstest.Gen4x8), nic{Name: fmt.Sprint("mlx5_", k), Rate: 100, Chip: 1 + k/2})
	}
	if share := decoded[plannedJob](t, "plan -H n1:4,n2:4 --map-by socket --root "+tree.Root).Layouts[0].Prediction.WorstShare; share <= 0 || share > 50 {
		t.Errorf("four ranks on two cables of 100 Gb/s are promised %g each", share)
	}
	wantToSay(t, output(t, "show", "--root", tree.Root), "mlx5_0:1: shares its cable with mlx5_1:1")
	wantToSay(t, output(t, "show", "--format", "json", "--root", tree.Root), `"shares_cable_with": "mlx5_3:1"`)
}

func TestMachineSeenFromAPod(t *testing.T) {
	tree := sysfstest.Bare(t, 2, 8)
	physical := roceRails(4, "%d", false)
	for k := range physical {
		physical[k].IP, physical[k].FirstGID = "", sysfstest.Hidden
	}
	for k, slot := range tree.AddGPURails(1, physical...) {
		tree.AddNIC(slot.Function(1), nic{Name: fmt.Sprint("mlx5_", 4+2*k), Network: topology.RoCE, Parent: slot.PCI, IP: fmt.Sprintf("10.%d.0.2/24", k), Gateway: true})
		tree.AddNIC(slot.Function(2), nic{Name: fmt.Sprint("mlx5_", 5+2*k), Network: topology.RoCE, Parent: slot.PCI, FirstGID: sysfstest.Hidden})
	}
	wantRankPorts(t, "--root "+tree.Root+gpuJob, "mlx5_4:1", "mlx5_6:1", "mlx5_8:1", "mlx5_10:1")
	if said := complaints(t, "--root "+tree.Root); len(said) > 0 {
		t.Errorf("doctor warns: %v", said)
	}
}

func TestMachineWithARoutingTableForEachRail(t *testing.T) {
	rails := roceRails(4, "10.%d.1.1/26", false)
	tree, trie := gpuNode(t, 1, rails), ""
	for k := range rails {
		trie += fmt.Sprintf("Id 10%d:\n  +-- 0.0.0.0/4 2 0 2\n     |-- 0.0.0.0\n        /0 universe UNICAST\n     |-- 10.%[1]d.1.0\n        /26 link UNICAST\n", k)
	}
	tree.Write("proc/net/fib_trie", trie)
	wantRankPorts(t, "--root "+tree.Root+gpuJob, firstPorts(rails)...)
}

func TestMachineWithRoutedRailsBesideAFlatPort(t *testing.T) {
	rails := roceRails(8, "10.%d.1.0/31", true)
	tree := gpuNode(t, 1, rails)
	tree.AddNIC(tree.Slot(0, sysfstest.Gen3x8), nic{Name: "mlx5_8", Network: topology.RoCE, Rate: 25, IP: "10.90.0.1/24"})
	wantRankPorts(t, "--root "+tree.Root+gpuJob, firstPorts(rails)...)
	if got, want := rankVariables(t, "--root "+tree.Root+gpuJob)[0]["NCCL_IB_HCA"], "="+strings.Join(firstPorts(rails), ","); got != want {
		t.Errorf("NCCL gets %s, want %s", got, want)
	}
}

func TestMachineWithSlingshot(t *testing.T) {
	tree := sysfstest.Bare(t, 2, 8)
	tree.AddFunction(tree.Slot(0, sysfstest.Gen4x16), sysfstest.PCIIDs{Class: 0x0200, Vendor: 0x17db, Product: 0x0501})
	for _, source := range []string{"--root " + tree.Root, "--topology " + tree.XML()} {
		for _, command := range []string{"plan -H n1,n2 ", "show ", "doctor "} {
			var said bytes.Buffer
			Run(t.Context(), strings.Fields(command+source), nil, &said, &said)
			wantToSay(t, said.String(), "Slingshot")
		}
	}
}

func TestMachineWithManagementDevices(t *testing.T) {
	tree := sysfstest.Bare(t, 2, 8)
	rails := []nic{{Name: "mlx5_0"}, {Name: "mlx5_1"}, {Name: "mlx5_2"}, {Name: "mlx5_3"}}
	for k, slot := range tree.AddGPURails(1, rails...) {
		tree.AddNIC(slot, nic{Name: fmt.Sprint("smi", k), Rate: 100, Ports: 4})
	}
	for _, source := range []string{"--root " + tree.Root, "--topology " + tree.XML()} {
		wantRankPorts(t, source+gpuJob, firstPorts(rails)...)
		if said := fmt.Sprint(rankVariables(t, source+gpuJob), complaints(t, source)); strings.Contains(said, "smi") {
			t.Errorf("%s: a management device is named in %s", source, said)
		}
	}
}

func TestMachineWithAStorageFabric(t *testing.T) {
	var rails []nic
	for _, k := range []int{0, 3, 4, 5, 6, 9, 10, 11} {
		rails = append(rails, nic{Name: fmt.Sprint("mlx5_", k)})
	}
	tree := gpuNode(t, 1, rails)
	for socket, name := range []string{"mlx5_1", "mlx5_7"} {
		tree.AddNIC(tree.Slot(socket, sysfstest.Gen5x16), nic{Name: name, ManagerLID: 7, SubnetPrefix: "fe80:0000:0000:0001"})
	}
	wantRankPorts(t, "--root "+tree.Root+gpuJob, firstPorts(rails)...)
}

func TestMachineWithSwappedRails(t *testing.T) {
	address, _ := servertest.Start(t, server.Options{})
	for host := 1; host <= 3; host++ {
		rails := roceRails(4, fmt.Sprintf("10.200.%%d.%d/24", host), false)
		if host == 3 {
			rails[0].IP, rails[1].IP = rails[1].IP, rails[0].IP
		}
		output(t, "node", "register", "--server", address, "--root", gpuNode(t, 1, rails).Root, "--name", fmt.Sprint("n", host))
	}
	type diff struct{ Odd []struct{ Hosts any } }
	wantToSay(t, fmt.Sprint(decoded[diff](t, "node diff --server "+address).Odd, complaints(t, "--hosts n[1-3] --server "+address)), "n3")
}
