package doctor

import "strings"

// cardDriver finds a card that is on the PCI bus but has no RDMA device, so that no other check sees it.
// It only warns, as a container may hide the device.
func cardDriver(s *Subject) Finding {
	switch {
	case s.System != nil && len(s.System.Driverless) > 0:
		return Warn.because("The PCI bus has an InfiniBand or Omni-Path function with no RDMA device: %s.", strings.Join(s.System.Driverless, ", ")).
			fixedBy("Load its RDMA driver (such as mlx5_ib, mlx4_ib or hfi1), and look in dmesg for why it did not start.")
	case len(s.withCards) == 0:
		return s.noDevice()
	case s.System == nil:
		return onlyTopology
	case s.Hosts[0].Topology.Slingshot:
		return OK.because("No InfiniBand or Omni-Path card lacks its RDMA device. The Slingshot adapters have none, and railyard does not plan them.")
	}
	return OK.because("No InfiniBand or Omni-Path card lacks its RDMA device.")
}
