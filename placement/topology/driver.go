package topology

import "strings"

// driver returns the driver that the source names, or else the only one that the hardware can have.
func (d RDMADevice) driver() string {
	switch {
	case d.Driver != "" && !badLabel(d.Driver):
		return d.Driver
	case d.software():
		return ""
	case d.Vendor == vendorMellanox && (d.Product >= 0x1011 && d.Product < 0x1100 || d.Product>>8 == 0xa2):
		return "mlx5_core"
	case strings.HasPrefix(d.Name, "mlx5_"):
		return "mlx5_core"
	case d.Vendor == vendorMellanox && d.Product >= 0x1002 && d.Product <= 0x1010, strings.HasPrefix(d.Name, "mlx4_"):
		return "mlx4_core"
	case d.omniPath():
		return "hfi1"
	case d.efa():
		return "efa"
	case d.Vendor == vendorBroadcom:
		return "bnxt_en"
	}
	return ""
}

// software reports whether the kernel emulates the device, on top of any Ethernet card.
func (d RDMADevice) software() bool {
	return d.Emulated || strings.HasPrefix(d.Name, "rxe") || strings.HasPrefix(d.Name, "siw")
}
