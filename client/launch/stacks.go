package launch

import (
	"cmp"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Stack is a library that picks devices or CPUs by environment variables.
type Stack string

// The stacks.
const (
	OpenIB       Stack = "openib"
	UCX          Stack = "ucx"
	UCC          Stack = "ucc"
	NCCL         Stack = "nccl"
	Verbs        Stack = "verbs"
	EFA          Stack = "efa"
	OPX          Stack = "opx"
	PSM2         Stack = "psm2"
	PSM3         Stack = "psm3"
	MVAPICHVerbs Stack = "mvapich"
	NVSHMEM      Stack = "nvshmem"
	USNIC        Stack = "usnic"
	CUDA         Stack = "cuda"
	ROCm         Stack = "rocm"
	LevelZero    Stack = "levelzero"
	OpenMP       Stack = "openmp"
)

// Stacks lists the stacks that Settings.Also may name.
func Stacks() []Stack {
	return append(lists.Map(networkStacks(), func(row stackRow) Stack { return row.stack }), OpenMP)
}

// devices is what one rank's variables are made from.
type devices struct {
	Settings
	node    *topology.Node
	network topology.Network
	// ports are the rank's, nearest first.
	ports []topology.PortRef
	// homes starts with the rank's home. The others could stand in for it.
	homes []topology.PortRef
	// preferred is the position in ports of the one for small messages, and distances has each one's distance.
	preferred int
	distances []topology.Distance
	// subnetPlanes is set when the job is on several RoCE planes, each of which is one IP subnet.
	subnetPlanes bool
	// portsMayNotMeet is set when UCX would pair RoCE ports that cannot reach each other, if ranks preferred different ones.
	portsMayNotMeet bool
	// nodePorts are the same for all ranks of the node.
	nodePorts []topology.PortRef
	// barred are the node's active ports that the job must keep off, such as drained ones.
	barred []topology.PortRef
	// anyBarred is set when some host of the job has such a port.
	anyBarred bool
	gpus      []topology.GPU
}

func (d devices) home() topology.PortRef { return d.homes[0] }

func (d devices) openMPI() bool { return !d.Library.UsesHydra() }

// mayUseLibfabric is false only for Open MPI on an mlx driver, where it prefers UCX.
func (d devices) mayUseLibfabric() bool {
	return d.Library.UsesHydra() || !strings.HasPrefix(cmp.Or(d.home().Driver, d.home().Device), "mlx")
}

// stackRow says how one stack is steered.
type stackRow struct {
	stack Stack
	// networks are those that the stack can drive. Narrowed to another, it would have no device left.
	networks []topology.Network
	// usual reports whether a job on such a network gets the variables unasked. Nil means always.
	usual func(devices) bool
	// choices are the variables by which a user picks the stack's devices.
	choices []string
	// takesHome is set for a stack that sends a rank's messages through one device.
	takesHome bool
	// variables returns none if the stack cannot be told of these devices.
	variables func(devices) []Variable
	// allow keeps the stack to d.ports and leaves it the choice among them.
	// It is nil for a stack that can be told of only one.
	allow func(devices) []Variable
}

func networkStacks() []stackRow {
	ibAndRoCE := []topology.Network{topology.InfiniBand, topology.RoCE}
	verbs := []topology.Network{topology.InfiniBand, topology.RoCE, topology.IWARP}
	omniPath := []topology.Network{topology.OmniPath}
	return []stackRow{
		{
			stack: OpenIB, networks: verbs, usual: devices.openMPI, variables: openIBVariables, allow: listIn(openIBInclude),
			choices: []string{openIBInclude, openIBExclude, "OMPI_MCA_btl_openib_ipaddr_include", "OMPI_MCA_btl_openib_ipaddr_exclude"},
		},
		{
			stack: UCX, networks: ibAndRoCE, variables: ucxVariables, allow: listIn(ucxDevices), choices: []string{ucxDevices},
			usual: func(d devices) bool { return !UCXNeedsTCP(d.UCXTransports) },
		},
		{
			stack: Verbs, networks: verbs, usual: devices.mayUseLibfabric, takesHome: true, variables: verbsVariables, allow: verbsAllowing,
			choices: []string{verbsDevice, verbsInterface},
		},
		{
			stack: EFA, networks: []topology.Network{topology.EFA}, takesHome: true, variables: efaVariables, allow: devicesIn(efaDevices),
			choices: []string{efaDevices},
		},
		{stack: OPX, networks: omniPath, takesHome: true, variables: opxVariables, choices: []string{opxUnit}},
		{stack: PSM2, networks: omniPath, variables: psm2Variables, choices: []string{psm2Unit, "PSM2_MULTIRAIL", "PSM2_MULTIRAIL_MAP"}},
		{
			stack: PSM3, networks: ibAndRoCE, variables: psm3Variables, allow: psm3Allowing,
			choices: []string{psm3Devices, "PSM3_MULTIRAIL", "PSM3_MULTIRAIL_MAP"},
			usual: func(d devices) bool {
				return d.Library.Family == IntelMPI || strings.HasPrefix(d.home().Device, "irdma") ||
					slices.Contains([]string{"ice", "idpf", "i40e", "irdma"}, d.home().Driver)
			},
		},
		{
			stack: MVAPICHVerbs, networks: verbs, takesHome: true, variables: mvapichVariables, allow: mvapichAllowing,
			choices: []string{"MV2_IBA_HCA", "MV2_NUM_HCAS", "MV2_PROCESS_TO_RAIL_MAPPING", "MVP_IBA_HCA"},
			usual:   func(d devices) bool { return d.Library.Family == MVAPICH },
		},
		{
			stack: USNIC, networks: []topology.Network{topology.USNIC}, usual: devices.openMPI,
			variables: devicesIn(usnicInclude), allow: devicesIn(usnicInclude), choices: []string{usnicInclude, usnicExclude},
		},
		{
			// Left alone, these layers take the first active device, which does no harm unless it is barred.
			stack: UCC, networks: []topology.Network{topology.InfiniBand}, variables: uccVariables, choices: []string{uccMLX5, uccSHARP},
			usual: func(d devices) bool {
				return d.openMPI() && d.anyBarred && strings.HasPrefix(cmp.Or(d.home().Driver, d.home().Device), "mlx5")
			},
		},
		{
			stack: NCCL, networks: ibAndRoCE, variables: ncclVariables, allow: ncclVariables, choices: []string{ncclDevices},
			usual: func(d devices) bool { return len(d.node.GPUs) > 0 },
		},
		{
			stack: NVSHMEM, networks: ibAndRoCE, variables: nvshmemVariables, allow: listIn(nvshmemDevices),
			choices: []string{nvshmemDevices, nvshmemMapping},
			usual: func(d devices) bool {
				return (len(d.gpus) > 0 || len(d.barred) > 0) &&
					slices.ContainsFunc(d.node.GPUs, func(gpu topology.GPU) bool { return gpu.Vendor == topology.NVIDIA })
			},
		},
	}
}

func gpuStacks() []stackRow {
	return []stackRow{
		{
			stack: CUDA, choices: []string{"CUDA_VISIBLE_DEVICES"},
			variables: gpuVariables(topology.NVIDIA, "CUDA_VISIBLE_DEVICES", set("CUDA_DEVICE_ORDER", "PCI_BUS_ID")),
		},
		{
			// HIP counts its own lists among the GPUs that ROCr leaves visible.
			stack: ROCm, choices: []string{"ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"},
			variables: gpuVariables(topology.AMD, "ROCR_VISIBLE_DEVICES"),
		},
		{
			stack: LevelZero, choices: []string{"ZE_AFFINITY_MASK"},
			variables: gpuVariables(topology.Intel, "ZE_AFFINITY_MASK", set("ZE_FLAT_DEVICE_HIERARCHY", "COMPOSITE"), set("ZE_ENABLE_PCI_ID_DEVICE_ORDER", "1")),
		},
	}
}

func (row stackRow) applies(d devices) bool {
	return slices.Contains(d.Also, row.stack) || slices.Contains(row.networks, d.network) && (row.usual == nil || row.usual(d))
}

// mark says of each variable that it is the row's.
func (row stackRow) mark(variables []Variable) []Variable {
	for i := range variables {
		variables[i].Stack = row.stack
	}
	return variables
}

// PortVariables lists the variables by which a user chooses any library's ports.
func PortVariables() (names []string) {
	for _, row := range networkStacks() {
		names = append(names, row.choices...)
	}
	return names
}
