package launch_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/client/launch"
	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/topology"
)

func variablesOf(t *testing.T, plan *placement.Plan, settings launch.Settings, number int) []launch.Variable {
	t.Helper()
	environment, err := launch.NewEnvironment(plan, settings)
	if err != nil {
		t.Fatal(err)
	}
	rank, err := plan.Rank(number)
	if err != nil {
		t.Fatal(err)
	}
	return environment.For(rank.Layout, rank.Seat)
}

func joined(variables []launch.Variable) string {
	var words []string
	for _, variable := range variables {
		words = append(words, strings.TrimPrefix(variable.String(), "OMPI_MCA_"))
	}
	return strings.Join(words, " ")
}

func TestVariablesOfRankOne(t *testing.T) {
	const usual = "btl_openib_if_include=mlx5_1:1 UCX_NET_DEVICES=mlx5_1:1"
	efa := func() *topology.Node { return node(topology.EFA, "efa_%d", 1) }
	for name, test := range map[string]struct {
		node      *topology.Node
		mpi       string
		transport launch.Transport
		also      []launch.Stack
		options   placement.Options
		want      string
	}{
		"InfiniBand": {node: dualRail(), mpi: "openmpi", want: usual},
		"no ports":   {node: machines.New(2, 1, 2), mpi: "openmpi", transport: "ucx", also: launch.Stacks(), want: "OMP_NUM_THREADS=1 OMP_PLACES=cores OMP_PROC_BIND=close"},
		"three ports": {
			node: node(topology.InfiniBand, "mlx5_%d", 3), mpi: "openmpi", options: placement.Options{PortsPerRank: 3},
			want: "btl_openib_if_include=mlx5_3:1,mlx5_4:1,mlx5_5:1 btl_openib_ignore_locality=1 UCX_NET_DEVICES=mlx5_3:1,mlx5_4:1,mlx5_5:1 UCX_MAX_RNDV_RAILS=3",
		},
		"Omni-Path has no UCX":      {node: node(topology.OmniPath, "hfi1_%d", 1), mpi: "openmpi", want: "FI_OPX_HFI_SELECT=1 HFI_UNIT=1 HFI_PORT=1"},
		"Omni-Path of unknown unit": {node: node(topology.OmniPath, "opap%ds0", 1), mpi: "openmpi"},
		"Omni-Path renamed": {
			node: eachPort(node(topology.OmniPath, "opap%ds0", 1), func(i int, p *topology.Port) { p.KernelName = fmt.Sprint("hfi1_", 1-i) }),
			mpi:  "openmpi", want: "FI_OPX_HFI_SELECT=0 HFI_UNIT=0 HFI_PORT=1",
		},
		"Open MPI on Broadcom may take libfabric": {
			node: onDriver(node(topology.RoCE, "bnxt_re%d", 1), "bnxt_en"), mpi: "openmpi-5",
			want: "btl_openib_if_include=bnxt_re1:1 UCX_NET_DEVICES=bnxt_re1:1 FI_VERBS_DEVICE_NAME=bnxt_re1",
		},
		"Open MPI on a renamed Intel card may take PSM3": {
			node: onDriver(node(topology.RoCE, "rocep%ds0", 1), "ice"), mpi: "openmpi-5",
			want: "btl_openib_if_include=rocep1s0:1 UCX_NET_DEVICES=rocep1s0:1 FI_VERBS_DEVICE_NAME=rocep1s0 PSM3_NIC=rocep1s0",
		},
		"Open MPI 5 on a renamed mlx card": {
			node: onDriver(node(topology.InfiniBand, "ibp%ds0", 1), "mlx5_core"), mpi: "openmpi-5", want: "btl_openib_if_include=ibp1s0:1 UCX_NET_DEVICES=ibp1s0:1",
		},
		"Open MPI 5 on mlx": {node: onDriver(dualRail(), "mlx5_core"), mpi: "openmpi-5", want: usual},
		"Open MPI 6 would take btl/uct": {
			node: onDriver(node(topology.RoCE, "irdma%d", 1), "ice"), mpi: "openmpi-6",
			want: "btl_openib_if_include=irdma1:1 UCX_NET_DEVICES=irdma1:1 FI_VERBS_DEVICE_NAME=irdma1 PSM3_NIC=irdma1 pml_ob1_priority=18 pml_ucx_multi_send_nb=0",
		},
		"iWARP has no UCX": {node: node(topology.IWARP, "cxgb4_%d", 1), mpi: "openmpi", want: "btl_openib_if_include=cxgb4_1:1 FI_VERBS_DEVICE_NAME=cxgb4_1"},
		"usNIC":            {node: node(topology.USNIC, "usnic_%d", 1), mpi: "openmpi", want: "btl_usnic_if_include=usnic_1"},
		"EFA has no UCX":   {node: efa(), mpi: "openmpi", want: "FI_EFA_IFACE=efa_1"},
		"EFA beside GPUs":  {node: withGPUs(efa(), topology.NVIDIA), mpi: "openmpi", want: "FI_EFA_IFACE=efa_0,efa_1"},
		"EFA on request":   {node: withGPUs(efa(), topology.NVIDIA), mpi: "openmpi", also: []launch.Stack{launch.EFA}, want: "FI_EFA_IFACE=efa_1"},
		"MPICH":            {node: dualRail(), mpi: "mpich", want: "UCX_NET_DEVICES=mlx5_1:1 FI_VERBS_DEVICE_NAME=mlx5_1"},
		"MVAPICH2":         {node: dualRail(), mpi: "mvapich2", want: "UCX_NET_DEVICES=mlx5_1:1 FI_VERBS_DEVICE_NAME=mlx5_1 MV2_IBA_HCA=mlx5_1 MV2_DEFAULT_PORT=1"},
		"MVAPICH 3":        {node: dualRail(), mpi: "mvapich-3.0", want: "UCX_NET_DEVICES=mlx5_1:1 FI_VERBS_DEVICE_NAME=mlx5_1 MVP_IBA_HCA=mlx5_1 MVP_DEFAULT_PORT=1"},
		"Intel MPI on UCX": {node: dualRail(), mpi: "intelmpi", transport: "ucx", want: "UCX_NET_DEVICES=mlx5_1:1 FI_VERBS_DEVICE_NAME=mlx5_1 PSM3_NIC=mlx5_1 FI_PROVIDER=mlx"},
		"NVIDIA": {
			node: withGPUs(dualRail(), topology.NVIDIA), mpi: "openmpi", options: placement.Options{GPUsPerRank: 1},
			want: usual + " NCCL_IB_HCA==mlx5_0:1,mlx5_1:1 NVSHMEM_HCA_LIST=mlx5_1:1 NVSHMEM_ENABLE_NIC_PE_MAPPING=1 CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES=1",
		},
		"AMD": {
			node: withGPUs(dualRail(), topology.AMD), mpi: "openmpi", options: placement.Options{GPUsPerRank: 1},
			want: usual + " NCCL_IB_HCA==mlx5_0:1,mlx5_1:1 ROCR_VISIBLE_DEVICES=1",
		},
		"GPUs without ports": {node: withGPUs(machines.New(2, 1, 2), topology.AMD), mpi: "openmpi", options: placement.Options{GPUsPerRank: 1}, want: "ROCR_VISIBLE_DEVICES=1"},
		"openib on 3.1":      {node: dualRail(), mpi: "openmpi-3.1", transport: "openib", want: usual + " pml=ob1 btl=self,vader,openib"},
		"openib on 4.1":      {node: dualRail(), mpi: "openmpi-4.1", transport: "openib", want: usual + " pml=ob1 btl=self,vader,openib btl_openib_allow_ib=1"},
		"UCX on 5":           {node: dualRail(), mpi: "openmpi-5", transport: "ucx", want: usual + " pml=ucx"},
		"2.0.0 on one host":  {node: dualRail(), mpi: "openmpi-2.0.0", want: usual + " btl=^openib"},
		"2.0.1":              {node: dualRail(), mpi: "openmpi-2.0.1", want: usual},
	} {
		t.Run(name, func(t *testing.T) {
			settings := library(t, test.mpi)
			settings.Transport, settings.Also = test.transport, test.also
			if got := joined(variablesOf(t, solve(t, onePerSocket(), test.options, test.node), settings, 1)); got != test.want {
				t.Errorf("got  %s\nwant %s", got, test.want)
			}
		})
	}
}

func TestOpenMPI200KeepsOpenIBBetweenHosts(t *testing.T) {
	settings := library(t, "openmpi-2.0.0")
	settings.Transport = launch.TransportOpenIB
	got := joined(variablesOf(t, solve(t, onePerSocket(), placement.Options{}, dualRail(), dualRail()), settings, 0))
	if want := "pml=ob1 btl=self,vader,openib btl_openib_flags=311"; !strings.HasSuffix(got, want) {
		t.Errorf("got %s, want it to end with %s", got, want)
	}
}

func TestNCCLLosesTheSameRailOnEveryNode(t *testing.T) {
	whole := withGPUs(node(topology.InfiniBand, "mlx5_%d", 2), topology.NVIDIA)
	broken := whole.WithOwnCards()
	broken.Cards[1].Ports[0].State = topology.Down
	plan := solve(t, onePerSocket(), placement.Options{}, whole, broken)
	for rank := range plan.Size() {
		if got, want := joined(variablesOf(t, plan, launch.Settings{}, rank)), "NCCL_IB_HCA==mlx5_0:1,mlx5_2:1,mlx5_3:1"; !strings.HasSuffix(got, want) {
			t.Errorf("rank %d: got %s, want it to end with %s", rank, got, want)
		}
	}
}

func TestNCCLKeepsEveryRailThatItCanUse(t *testing.T) {
	gpuNode := func() *topology.Node { return withGPUs(node(topology.InfiniBand, "mlx5_%d", 2), topology.NVIDIA) }
	planes := gpuNode()
	for p, port := range planes.Ports() {
		port.Fabric.Name = port.Device
		if p == 3 {
			port.Rate = 10
		}
	}
	for name, c := range map[string]struct {
		plan *placement.Plan
		want string
	}{
		"beside a host without GPUs":    {solve(t, onePerSocket(), placement.Options{}, gpuNode(), dualRail()), "mlx5_0:1,mlx5_1:1,mlx5_2:1,mlx5_3:1"},
		"planes that MPI has no use of": {solve(t, onePerSocket(), placement.Options{PortsPerRank: 1}, planes, planes), "mlx5_0:1,mlx5_1:1,mlx5_2:1"},
	} {
		if got := joined(variablesOf(t, c.plan, launch.Settings{}, 0)); !slices.Contains(strings.Fields(got), "NCCL_IB_HCA=="+c.want) {
			t.Errorf("%s: got %s, want NCCL on %s", name, got, c.want)
		}
	}
}

// Debian's configuration file has pml = ^ucx.
func TestATransportThatWasAskedForDoesNotYield(t *testing.T) {
	plan := solve(t, onePerSocket(), placement.Options{}, node(topology.InfiniBand, "m%d", 3))
	all := variablesOf(t, plan, launch.Settings{Transport: launch.TransportUCX}, 0)
	kept := launch.YieldTo(func(name string) string { return map[string]string{"OMPI_MCA_pml": "^ucx"}[name] }, all)
	if last := kept[len(kept)-1].String(); last != "OMPI_MCA_pml=ucx" {
		t.Errorf("kept %v", kept)
	}
}

func TestYieldTo(t *testing.T) {
	plan := solve(t, onePerSocket(), placement.Options{PortsPerRank: 3, GPUsPerRank: 1}, withGPUs(node(topology.InfiniBand, "m%d", 3), topology.NVIDIA))
	all := variablesOf(t, plan, launch.Settings{}, 0)
	for set, want := range map[string]string{
		"UCX_NET_DEVICES":                "UCX_NET_DEVICES UCX_MAX_RNDV_RAILS",
		"UCX_MAX_RNDV_RAILS":             "UCX_MAX_RNDV_RAILS",
		"OMPI_MCA_btl_openib_if_exclude": "OMPI_MCA_btl_openib_if_include OMPI_MCA_btl_openib_ignore_locality",
		"CUDA_VISIBLE_DEVICES":           "CUDA_DEVICE_ORDER CUDA_VISIBLE_DEVICES",
		"CUDA_DEVICE_ORDER":              "",
	} {
		kept := launch.YieldTo(func(name string) string { return map[string]string{set: "x"}[name] }, all)
		var dropped []string
		for _, variable := range all {
			if len(kept) > 0 && kept[0] == variable {
				kept = kept[1:]
			} else {
				dropped = append(dropped, variable.Name)
			}
		}
		if got := strings.Join(dropped, " "); got != want {
			t.Errorf("with %s set: dropped %q, want %q", set, got, want)
		}
	}
}
