package launch

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// The variables that name devices. Open MPI refuses to start with both an include and an exclude.
const (
	openIBInclude  = "OMPI_MCA_btl_openib_if_include"
	openIBExclude  = "OMPI_MCA_btl_openib_if_exclude"
	usnicInclude   = "OMPI_MCA_btl_usnic_if_include"
	usnicExclude   = "OMPI_MCA_btl_usnic_if_exclude"
	ucxDevices     = "UCX_NET_DEVICES"
	uccMLX5        = "UCC_TL_MLX5_NET_DEVICES"
	uccSHARP       = "UCC_TL_SHARP_DEVICES"
	verbsDevice    = "FI_VERBS_DEVICE_NAME"
	verbsInterface = "FI_VERBS_IFACE"
	efaDevices     = "FI_EFA_IFACE"
	opxUnit        = "FI_OPX_HFI_SELECT"
	psm2Unit       = "HFI_UNIT"
	psm3Devices    = "PSM3_NIC"
	ncclDevices    = "NCCL_IB_HCA"
	nvshmemDevices = "NVSHMEM_HCA_LIST"
	nvshmemMapping = "NVSHMEM_HCA_PE_MAPPING"
)

// listIn writes the ports as mlx5_0:1,mlx5_1:1.
func listIn(name string) func(devices) []Variable {
	return func(d devices) []Variable { return []Variable{set(name, portList(d.ports))} }
}

// devicesIn writes the ports as efa_0,efa_1.
func devicesIn(name string) func(devices) []Variable {
	return func(d devices) []Variable { return []Variable{set(name, deviceList(d.ports, ","))} }
}

func openIBVariables(d devices) []Variable {
	variables := listIn(openIBInclude)(d)
	if len(d.ports) > 1 {
		// Otherwise openib drops every port that is farther than the first.
		variables = append(variables, set("OMPI_MCA_btl_openib_ignore_locality", "1"))
	}
	return variables
}

func ucxVariables(d devices) []Variable {
	const defaultRails = 2
	variables := listIn(ucxDevices)(d)
	if len(d.ports) > defaultRails {
		variables = append(variables, set("UCX_MAX_RNDV_RAILS", strconv.Itoa(len(d.ports))))
	}
	if d.subnetPlanes {
		// Otherwise UCX takes any two RoCE ports to reach each other.
		variables = append(variables, set("UCX_IB_ROCE_LOCAL_SUBNET", "y"))
	}
	return append(variables, ucxPreference(d)...)
}

func uccVariables(d devices) []Variable {
	return []Variable{set(uccMLX5, d.home().Name()), set(uccSHARP, d.home().Name())}
}

// verbsVariables names one device, as only the newest libfabric takes a list.
//
// The name is a prefix and has no port number: mlx5_1 also admits mlx5_10. The
// interface is matched exactly, so it is named too in such a case. If it is unknown
// and the name would admit a barred device, another home stands in.
func verbsVariables(d devices) []Variable {
	for _, home := range d.homes {
		admitted := func(port topology.PortRef) bool { return strings.HasPrefix(port.Device, home.Device) }
		otherAdmitted := func(port topology.PortRef) bool { return port.Alive() && admitted(port) && port.Device != home.Device }
		switch {
		case home.Netdev != "" && (slices.ContainsFunc(d.barred, admitted) || slices.ContainsFunc(d.node.Ports(), otherAdmitted)):
			return []Variable{set(verbsDevice, home.Device), set(verbsInterface, home.Netdev)}
		case !slices.ContainsFunc(d.barred, otherAdmitted):
			return []Variable{set(verbsDevice, home.Device)}
		}
	}
	return []Variable{set(verbsDevice, d.home().Device)}
}

// verbsAllowing gives up all ports but one only to keep off a port that libfabric
// could take. It takes no unfit port, as those have no IP address.
func verbsAllowing(d devices) []Variable {
	if len(d.ports) > 1 && !slices.ContainsFunc(d.barred, func(port topology.PortRef) bool { return d.node.WhyUnfit(port) == "" }) {
		return nil
	}
	return verbsVariables(d)
}

func efaVariables(d devices) []Variable {
	if d.sharesEFA() {
		return []Variable{set(efaDevices, deviceList(d.nodePorts, ","))}
	}
	return []Variable{set(efaDevices, d.home().Device)}
}

// sharesEFA reports whether NCCL may be in the process. It reaches EFA through
// the same libfabric as MPI does, and needs all of the node's devices.
func (d devices) sharesEFA() bool {
	return d.network == topology.EFA && len(d.node.GPUs) > 0 && !slices.Contains(d.Also, EFA)
}

// hfiUnit returns the number by which Omni-Path's libraries know a device, whatever it has been renamed to.
func hfiUnit(port topology.PortRef) (string, bool) {
	return strings.CutPrefix(cmp.Or(port.KernelName, port.Device), "hfi1_")
}

func opxVariables(d devices) []Variable {
	if unit, ok := hfiUnit(d.home()); ok {
		return []Variable{set(opxUnit, unit)}
	}
	return nil
}

func psm2Variables(d devices) []Variable {
	var rails []string
	for _, port := range d.ports {
		unit, ok := hfiUnit(port)
		if !ok {
			return nil
		}
		if len(d.ports) == 1 {
			return []Variable{set(psm2Unit, unit), set("HFI_PORT", strconv.Itoa(port.Number))}
		}
		rails = append(rails, unit+":"+strconv.Itoa(port.Number))
	}
	return []Variable{set("PSM2_MULTIRAIL", "1"), set("PSM2_MULTIRAIL_MAP", strings.Join(rails, ","))}
}

func psm3Variables(d devices) []Variable {
	if len(d.ports) > 1 {
		return []Variable{set("PSM3_MULTIRAIL", "1"), set("PSM3_MULTIRAIL_MAP", portList(d.ports))}
	}
	return []Variable{set(psm3Devices, d.home().Device)}
}

// psm3Allowing writes several devices as an extended glob: @(irdma0|irdma2).
func psm3Allowing(d devices) []Variable {
	names := deviceList(d.onCleanDevices(), "|")
	switch {
	case !strings.Contains(names, "|"):
		return []Variable{set(psm3Devices, names)}
	case len(d.barred) == 0:
		return nil
	}
	return []Variable{set(psm3Devices, "@("+names+")")}
}

func mvapichVariables(d devices) []Variable {
	prefix := mvapichPrefix(d.Library)
	return []Variable{set(prefix+"IBA_HCA", d.home().Device), set(prefix+"DEFAULT_PORT", strconv.Itoa(d.home().Number))}
}

func mvapichAllowing(d devices) []Variable {
	switch {
	case len(d.ports) == 1:
		return mvapichVariables(d)
	case len(d.barred) == 0:
		return nil
	}
	return []Variable{set(mvapichPrefix(d.Library)+"IBA_HCA", deviceList(d.onCleanDevices(), ":"))}
}

func mvapichPrefix(library Library) string {
	if library.Family == MVAPICH && library.From(3) {
		return "MVP_"
	}
	return "MV2_"
}

// onCleanDevices is d.ports for a variable that has no port numbers: it leaves
// out the devices that also have a barred port, unless all do.
func (d devices) onCleanDevices() []topology.PortRef {
	clean := lists.Where(d.ports, func(port topology.PortRef) bool {
		return !slices.ContainsFunc(d.barred, func(barred topology.PortRef) bool { return barred.Device == port.Device })
	})
	if len(clean) == 0 {
		return d.ports
	}
	return clean
}

// nvshmemVariables turns the mapping on only for one port. With several it would deal them
// out by local rank, whereas without it NVSHMEM takes the one nearest to the GPU.
func nvshmemVariables(d devices) []Variable {
	switch {
	case len(d.gpus) == 0 && !slices.Contains(d.Also, NVSHMEM):
		// The program picks its GPU itself, so any port may be the near one.
		return []Variable{set(nvshmemDevices, portList(d.nodePorts))}
	case len(d.ports) > 1:
		return listIn(nvshmemDevices)(d)
	}
	return append(listIn(nvshmemDevices)(d), set("NVSHMEM_ENABLE_NIC_PE_MAPPING", "1"))
}

// gpuVariables lists the rank's GPUs of one vendor in the named variable, after those that fix their numbering.
func gpuVariables(vendor topology.GPUVendor, name string, numbering ...Variable) func(devices) []Variable {
	return func(d devices) []Variable {
		var numbers []string
		for _, gpu := range d.gpus {
			if gpu.Vendor == vendor {
				numbers = append(numbers, strconv.Itoa(gpu.Index))
			}
		}
		if numbers == nil {
			return nil
		}
		return slices.Concat(numbering, []Variable{set(name, strings.Join(numbers, ","))})
	}
}

func portList(ports []topology.PortRef) string { return strings.Join(topology.PortNames(ports), ",") }

func deviceList(ports []topology.PortRef, separator string) string {
	var names []string
	for _, port := range ports {
		if !slices.Contains(names, port.Device) {
			names = append(names, port.Device)
		}
	}
	return strings.Join(names, separator)
}
