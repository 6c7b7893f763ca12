package launch_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/client/launch"
	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/topology"
)

func expectValues(t *testing.T, variables []launch.Variable, want map[string]string) {
	t.Helper()
	for name, value := range want {
		if got := valueOf(variables, name); got != value {
			t.Errorf("%s is %q, want %q", name, got, value)
		}
	}
}

func withInterfaces(n *topology.Node) *topology.Node {
	return eachPort(n, func(i int, port *topology.Port) { port.Netdev = fmt.Sprint("ib", i) })
}

func TestStripingLibrariesGetTheListAndOthersTheHome(t *testing.T) {
	for _, c := range []struct {
		network     topology.Network
		device, mpi string
		want        map[string]string
	}{
		{topology.InfiniBand, "mlx5_%d", "mpich", map[string]string{"UCX_NET_DEVICES": "mlx5_0:1,mlx5_1:1", "FI_VERBS_DEVICE_NAME": "mlx5_1"}},
		{topology.InfiniBand, "mlx5_%d", "mvapich2", map[string]string{"MV2_IBA_HCA": "mlx5_1"}},
		{topology.OmniPath, "hfi1_%d", "openmpi", map[string]string{"PSM2_MULTIRAIL_MAP": "0:1,1:1", "FI_OPX_HFI_SELECT": "1"}},
		{topology.EFA, "efa_%d", "intelmpi", map[string]string{"FI_EFA_IFACE": "efa_1"}},
	} {
		plan := solve(t, onePerSocket(), placement.Options{PortsPerRank: 2}, node(c.network, c.device, 2))
		plan.Layouts[0].Seats[0].Home = 1
		expectValues(t, variablesOf(t, plan, library(t, c.mpi), 0), c.want)
	}
}

func TestVerbsNameAdmitsNoOtherDevice(t *testing.T) {
	onSecond := func(n *topology.Node) []launch.Variable {
		plan := solve(t, onePerSocket(), placement.Options{PortsPerRank: 1, Include: []string{"mlx5_1", "mlx5_6"}}, n)
		return variablesOf(t, plan, library(t, "mpich"), 0)
	}
	twelve := func() *topology.Node { return drained(node(topology.InfiniBand, "mlx5_%d", 6), 10) }
	expectValues(t, onSecond(withInterfaces(twelve())), map[string]string{"FI_VERBS_DEVICE_NAME": "mlx5_1", "FI_VERBS_IFACE": "ib1"})
	expectValues(t, onSecond(twelve()), map[string]string{"FI_VERBS_DEVICE_NAME": "mlx5_6", "FI_VERBS_IFACE": ""})
	expectValues(t, onSecond(withInterfaces(node(topology.InfiniBand, "mlx5_%d", 4))), map[string]string{"FI_VERBS_DEVICE_NAME": "mlx5_1", "FI_VERBS_IFACE": ""})
}

func TestNVSHMEMIsMappedOnlyToOnePort(t *testing.T) {
	for ports, mapping := range map[int]string{1: "1", 2: ""} {
		plan := solve(t, onePerSocket(), placement.Options{PortsPerRank: ports, GPUsPerRank: 1}, withGPUs(node(topology.InfiniBand, "mlx5_%d", 2), topology.NVIDIA))
		variables := variablesOf(t, plan, launch.Settings{}, 0)
		expectValues(t, variables, map[string]string{"NVSHMEM_ENABLE_NIC_PE_MAPPING": mapping, "NVSHMEM_HCA_LIST": valueOf(variables, "UCX_NET_DEVICES")})
	}
}

func TestNCCLGetsAtMost32PortsAndEachGPUItsShare(t *testing.T) {
	large := func() *topology.Node { return withGPUs(node(topology.InfiniBand, "mlx5_%d", 24), topology.NVIDIA) }
	plan := solve(t, onePerSocket(), placement.Options{PortsPerRank: 1}, large(), drained(large(), 3))
	first := valueOf(variablesOf(t, plan, launch.Settings{}, 0), "NCCL_IB_HCA")
	names := strings.Split(strings.TrimPrefix(first, "="), ",")
	if len(names) != 32 || names[16] != "mlx5_24:1" || slices.Contains(names, "mlx5_3:1") {
		t.Errorf("got %v, want 16 usable ports of each socket", names)
	}
	expectValues(t, variablesOf(t, plan, launch.Settings{}, 3), map[string]string{"NCCL_IB_HCA": first})
}

func TestLibrariesThatTakeTheFirstDeviceAreKeptOffADrainedOne(t *testing.T) {
	whole := func() *topology.Node { return onDriver(dualRail(), "mlx5_core") }
	want := map[string]string{"UCC_TL_MLX5_NET_DEVICES": "mlx5_1:1", "UCC_TL_SHARP_DEVICES": "mlx5_1:1", "OMPI_MCA_btl_uct_memory_domains": "mlx5_1"}
	plan := solve(t, onePerSocket(), placement.Options{}, whole(), drained(whole(), 0))
	expectValues(t, variablesOf(t, plan, library(t, "openmpi-5"), 2), want)
	// btl/uct connects only devices of one name.
	expectValues(t, variablesOf(t, plan, library(t, "openmpi-5"), 0), map[string]string{"OMPI_MCA_btl_uct_memory_domains": "mlx5_1"})
}

func TestOb1StaysWhereItWasAskedFor(t *testing.T) {
	const priority = "OMPI_MCA_pml_ob1_priority"
	plan := solve(t, onePerSocket(), placement.Options{}, onDriver(dualRail(), "virtio-pci"))
	job := launch.Job{Plan: plan, Settings: library(t, "openmpi-5")}
	if !strings.Contains(write(t, launch.Mpirun, job), priority) {
		t.Error("btl/uct would ignore the plan")
	}
	job.Options = []string{"--mca", "btl", "self,tcp"}
	if strings.Contains(write(t, launch.Mpirun, job), priority) {
		t.Error("--mca btl lost its effect")
	}
	kept := launch.YieldTo(func(name string) string { return map[string]string{"OMPI_MCA_btl": "self,tcp"}[name] }, variablesOf(t, plan, job.Settings, 0))
	expectValues(t, kept, map[string]string{priority: ""})
}

func TestAPlanOfOneDeviceKeepsOb1(t *testing.T) {
	host := drained(onDriver(dualRail(), "virtio-pci"), 0)
	variables := variablesOf(t, solve(t, onePerSocket(), placement.Options{}, host, host), library(t, "openmpi-5"), 0)
	expectValues(t, variables, map[string]string{"OMPI_MCA_pml_ob1_priority": "", "OMPI_MCA_btl_uct_memory_domains": "mlx5_1"})
}

func TestUCXIsNotNarrowedWhereItNeedsTCP(t *testing.T) {
	plan := solve(t, onePerSocket(), placement.Options{}, dualRail())
	for transports, needsTCP := range map[string]bool{
		"": false, "all": false, "rc,sm": false, "rc_x,tcp": false, "rc_mlx5,ud_mlx5:aux": false, "dc_mlx5,self": false, "^tcp": false, "^ud_mlx5": false,
		"tcp,sm": true, "rc_mlx5,tcp,sm,self": true, "RC_VERBS,tcp": true, "^ib": true, "^ud:aux": true, "^ud_verbs,ud_mlx5": true,
	} {
		all := variablesOf(t, plan, launch.Settings{}, 0)
		for way, text := range map[string]string{
			"environment": joined(variablesOf(t, plan, launch.Settings{UCXTransports: transports}, 0)),
			"-x":          write(t, launch.Mpirun, launch.Job{Plan: plan, Options: []string{"-x", "UCX_TLS=" + transports}}),
			"-genv":       write(t, launch.Hydra, launch.Job{Plan: plan, Settings: library(t, "mpich"), Options: []string{"-genv", "UCX_TLS", transports}}),
			"env":         write(t, launch.Mpirun, launch.Job{Plan: plan, Programs: running("env", "UCX_TLS="+transports, "./a.out")}),
			"exec":        joined(launch.YieldTo(func(name string) string { return map[string]string{"UCX_TLS": transports}[name] }, all)),
		} {
			if strings.Contains(text, "UCX_NET_DEVICES") == needsTCP {
				t.Errorf("UCX_TLS=%s by %s: got %s", transports, way, text)
			}
		}
	}
}

func TestAllowing(t *testing.T) {
	four := func() *topology.Node { return node(topology.InfiniBand, "mlx5_%d", 2) }
	unfit := four()
	unfit.Ports()[0].Unfit = topology.ManagementOnly
	slowFirst := drained(withGPUs(four(), topology.AMD), 3)
	slowFirst.Ports()[0].Rate, slowFirst.Ports()[1].Rate, slowFirst.Ports()[2].Rate = 25, 400, 400
	const all, three = "mlx5_0:1,mlx5_1:1,mlx5_2:1,mlx5_3:1", "mlx5_1:1,mlx5_2:1,mlx5_3:1"
	for name, c := range map[string]struct {
		node      *topology.Node
		mpi, want string
	}{
		"nothing to keep off":                 {four(), "intelmpi", "UCX_NET_DEVICES=" + all},
		"Intel MPI":                           {drained(four(), 0), "intelmpi", "UCX_NET_DEVICES=" + three + " FI_VERBS_DEVICE_NAME=mlx5_1 PSM3_NIC=@(mlx5_1|mlx5_2|mlx5_3)"},
		"verbs takes no unfit port by itself": {unfit, "mpich", "UCX_NET_DEVICES=" + three},
		"MVAPICH":                             {drained(four(), 0), "mvapich2", "UCX_NET_DEVICES=" + three + " FI_VERBS_DEVICE_NAME=mlx5_1 MV2_IBA_HCA=mlx5_1:mlx5_2:mlx5_3"},
		"Open MPI with GPUs": {
			drained(withGPUs(four(), topology.NVIDIA), 0), "openmpi", "btl_openib_if_include=" + three + " UCX_NET_DEVICES=" + three +
				" UCC_TL_MLX5_NET_DEVICES=mlx5_1:1 UCC_TL_SHARP_DEVICES=mlx5_1:1 NCCL_IB_HCA==" + three + " NVSHMEM_HCA_LIST=" + three,
		},
		"a far slower port": {slowFirst, "mpich", "UCX_NET_DEVICES=mlx5_0:1,mlx5_1:1,mlx5_2:1 FI_VERBS_DEVICE_NAME=mlx5_1 NCCL_IB_HCA==mlx5_1:1,mlx5_2:1"},
		"whole Omni-Path":   {node(topology.OmniPath, "hfi1_%d", 2), "openmpi", ""},
		"drained Omni-Path": {drained(node(topology.OmniPath, "hfi1_%d", 2), 0), "openmpi", "FI_OPX_HFI_SELECT=1 HFI_UNIT=1 HFI_PORT=1"},
		"EFA":               {drained(node(topology.EFA, "efa_%d", 2), 1), "openmpi", "FI_EFA_IFACE=efa_0,efa_2,efa_3"},
	} {
		usable := lists.Where(c.node.Ports(), func(port topology.PortRef) bool { return port.Drain == nil && port.Unfit == "" })
		if got := joined(launch.Allowing(library(t, c.mpi), c.node, usable)); got != c.want {
			t.Errorf("%s:\ngot  %s\nwant %s", name, got, c.want)
		}
	}
}

// withoutSecond takes the second port out of one NAME=value.
func withoutSecond(n *topology.Node, setting string) ([]launch.Variable, string) {
	name, value, _ := strings.Cut(setting, "=")
	return launch.WithoutPorts(func(asked string) string { return map[string]string{name: value}[asked] }, n, n.Ports()[1:2])
}

func listsNode() *topology.Node {
	return eachPort(withInterfaces(node(topology.InfiniBand, "mlx5_%d", 2)), func(i int, port *topology.Port) {
		port.Device = []string{"mlx5_0", "mlx5_1", "mlx5_2", "mlx5_10"}[i]
	})
}

func TestWithoutPorts(t *testing.T) {
	const others = "mlx5_0:1,mlx5_2:1,mlx5_10:1"
	for setting, want := range map[string]string{
		"UCX_NET_DEVICES=mlx5_0:1,mlx5_1:1,eth0":       "mlx5_0:1,eth0",
		"UCX_NET_DEVICES=mlx5_0:1,mlx5_10:1":           "",
		"UCX_NET_DEVICES=mlx5_1:1":                     others,
		"UCX_NET_DEVICES=all":                          others,
		"UCX_NET_DEVICES=mlx5_[1-10]":                  "mlx5_2:1,mlx5_10:1",
		"UCX_NET_DEVICES=^mlx5_2,eth0":                 "^mlx5_1:1,mlx5_2:1,eth0",
		"NCCL_IB_HCA=mlx5":                             "=" + others,
		"NCCL_IB_HCA=mlx5_1":                           "=mlx5_10:1",
		"NCCL_IB_HCA==mlx5_1:1,mlx5_2":                 "=mlx5_2:1",
		"NCCL_IB_HCA==mlx5_1:2,mlx5_2":                 "",
		"NCCL_IB_HCA=^mlx5_0":                          "=mlx5_2:1,mlx5_10:1",
		"NCCL_IB_HCA=^=mlx5_1":                         "",
		"OMPI_MCA_btl_openib_if_include=mlx5_1,mlx5_2": "mlx5_2:1",
		"OMPI_MCA_btl_openib_if_exclude=mlx5_2":        "mlx5_1:1,mlx5_2:1",
		"OMPI_MCA_btl_openib_if_exclude=mlx5_1":        "",
		"FI_VERBS_DEVICE_NAME=mlx5_1":                  "mlx5_10",
		"FI_VERBS_IFACE=ib1":                           "ib0",
		"PSM3_NIC=+(mlx5_[01])":                        "mlx5_0",
		"PSM3_NIC=any":                                 "@(mlx5_0|mlx5_2|mlx5_10)",
		"PSM3_NIC=1":                                   "@(mlx5_0|mlx5_2|mlx5_10)",
		"PSM3_NIC=2":                                   "",
		"NVSHMEM_HCA_LIST=^mlx5_0":                     "mlx5_2:1,mlx5_10:1",
		"NVSHMEM_HCA_PE_MAPPING=mlx5_0:1:2,mlx5_1:1:2": "mlx5_0:1:2",
		"MV2_IBA_HCA=mlx5_0:mlx5_1":                    "mlx5_0",
		"UCC_TL_SHARP_DEVICES=mlx5_1:1,mlx5_2:1":       "mlx5_2:1",
	} {
		name, _, _ := strings.Cut(setting, "=")
		variables, message := withoutSecond(listsNode(), setting)
		if got := valueOf(variables, name); got != want || (message == "took mlx5_1:1 out of "+name) != (want != "") {
			t.Errorf("%s: got %q and %q, want %q", setting, got, message, want)
		}
	}
	variables, _ := withoutSecond(node(topology.OmniPath, "hfi1_%d", 1), "HFI_UNIT=1")
	expectValues(t, variables, map[string]string{"HFI_UNIT": "0"})
}

func TestWithoutPortsBringsInNoPortThatCannotCarryTheJob(t *testing.T) {
	n := eachPort(listsNode(), func(_ int, port *topology.Port) { port.Rate = 400 })
	n.Ports()[0].Unfit, n.Ports()[2].Rate = topology.ManagementOnly, 10
	variables, _ := withoutSecond(n, "UCX_NET_DEVICES=mlx5_1:1")
	expectValues(t, variables, map[string]string{"UCX_NET_DEVICES": "mlx5_10:1"})
}

// Whatever a list held, it needs no second mending.
func FuzzWithoutPorts(f *testing.F) {
	names := launch.PortVariables()
	for i := range names {
		for _, value := range []string{"mlx5_1", "^=mlx5_0:1,", "mlx5_[0-2]", "!(mlx5_0)", "ib"} {
			f.Add(uint(i), value)
		}
	}
	n := listsNode()
	f.Fuzz(func(t *testing.T, which uint, value string) {
		variables, _ := withoutSecond(n, names[which%uint(len(names))]+"="+value)
		if again, _ := launch.WithoutPorts(func(name string) string { return valueOf(variables, name) }, n, n.Ports()[1:2]); again != nil {
			t.Errorf("%q gives %v, and then %v", value, variables, again)
		}
	})
}
