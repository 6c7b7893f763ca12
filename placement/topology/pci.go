package topology

import (
	"cmp"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/placement/cpuset"
)

// Function is a PCI function as a reader found it.
type Function struct {
	// PCI is empty for a software device with no PCI parent.
	PCI string
	// Class is the base class and subclass, such as 0x0207.
	Class, Vendor, Product uint16
	// Subsystem is the subsystem device ID, which tells boards with one chip apart.
	Subsystem uint16
	// Bridges starts with the host bridge, named like pci0000:40, and goes on with PCI addresses.
	Bridges []string
	// Nodes holds the IDs of the NUMA nodes that the source calls local. When
	// it is empty, they are the nodes that have any of CPUs.
	Nodes, CPUs cpuset.Set
	// Link is the narrowest negotiated link on the way to the host bridge.
	Link, CapableLink Speed
	// Physical is the address of a virtual function's parent, if the source tells it.
	Physical string
}

// PCI classes.
const (
	classEthernet      = 0x0200
	classInfiniBand    = 0x0207
	classFabric        = 0x0208
	classVGA           = 0x0300
	classInfiniBandBus = 0x0c06
	classAccelerator   = 0x1200
)

// IsFabricClass reports whether a PCI class is that of an InfiniBand or Omni-Path adapter.
func IsFabricClass(class uint16) bool {
	return class == classInfiniBand || class == classInfiniBandBus || class == classFabric
}

// MayBeSlingshot reports whether a function of this PCI class is worth asking IsSlingshot about.
func MayBeSlingshot(class uint16) bool { return class == classEthernet }

// IsSlingshot reports whether the IDs are those of an adapter for Slingshot 11 or 400.
func IsSlingshot(vendor, product uint16) bool {
	return vendor == vendorCray && product == 0x0501 || vendor == vendorHPE && (product == 0x0371 || product == 0x0372)
}

// PCI vendors.
const (
	vendorAMD       = 0x1002
	vendorQLogic    = 0x1077
	vendorNVIDIA    = 0x10de
	vendorCisco     = 0x1137
	vendorChelsio   = 0x1425
	vendorBroadcom  = 0x14e4
	vendorHPE       = 0x1590
	vendorMellanox  = 0x15b3
	vendorNetEffect = 0x1678
	vendorCray      = 0x17db
	vendorAmazon    = 0x1d0f
	vendorCornelis  = 0x434e
	vendorIntel     = 0x8086
)

// IsPCIAddress reports whether text is written like 0000:01:00.0. Some
// machines have domains of more than four digits.
func IsPCIAddress(text string) bool {
	const longest = "xxxxxxxx:xx:xx.x"
	return len(text) >= len("0000:01:00.0") && len(text) <= len(longest) && hasShape(text, longest[len(longest)-len(text):])
}

// comparePCI orders addresses by number, with devices that have none last.
func comparePCI(a, b string) int {
	if a == "" || b == "" {
		return cmp.Compare(b, a)
	}
	return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
}

// slotOf returns an address without its function, and busOf without its device too.
func slotOf(address string) string { return address[:max(0, strings.LastIndexByte(address, '.'))] }
func busOf(address string) string  { return address[:max(0, strings.LastIndexByte(address, ':'))] }

// upstream names the PCIe link that the function is behind. It is empty on a
// root bus, where every device stands alone.
func (f Function) upstream() string {
	bus := busOf(f.PCI)
	switch {
	case len(f.Bridges) > 1:
		return f.Bridges[len(f.Bridges)-1]
	case strings.HasSuffix(bus, ":00") || len(f.Bridges) == 0 || strings.TrimPrefix(f.Bridges[0], "pci") == bus:
		return ""
	default:
		// The export left out the bridges below the host bridge.
		return bus
	}
}

// virtual reports whether the function is an SR-IOV virtual function. hwloc does
// not say, so the products are those of pci.ids and the kernel's drivers.
func (f Function) virtual() bool {
	if f.Physical != "" {
		return true
	}
	switch f.Vendor {
	case vendorMellanox:
		return slices.Contains([]uint16{0x1002, 0x1004, 0x1012, 0x1014, 0x1016, 0x1018, 0x101a, 0x101c, 0x101e, 0xa2d3}, f.Product)
	case vendorIntel:
		return slices.Contains([]uint16{0x145c, 0x1889, 0x37cd, 0x37d9}, f.Product)
	case vendorBroadcom:
		return slices.Contains([]uint16{0x1606, 0x1609, 0x16c1, 0x16cb, 0x16d3, 0x16dc, 0x16e1, 0x16e5, 0x1806, 0x1807, 0x1808, 0x1809, 0x1819, 0x181b}, f.Product)
	case vendorQLogic:
		return f.Product == 0x1664 || f.Product == 0x8090
	case vendorCisco:
		return f.Product == 0x00cf
	}
	return false
}

// cardSlots tells which card each function is on. It must be asked in PCI order.
//
// A PCIe link has one device, number 0. Functions at other numbers behind it
// are that device's own (ARI), whereas a plain PCI bridge has real slots there.
type cardSlots map[vendorOnLink]string

type vendorOnLink struct {
	upstream string
	vendor   uint16
}

func (owners cardSlots) slotOf(f Function) string {
	slot, behind := slotOf(cmp.Or(f.Physical, f.PCI)), vendorOnLink{f.upstream(), f.Vendor}
	switch owner, owned := owners[behind]; {
	case owned && f.Physical == "":
		return owner
	case !owned && behind.upstream != "" && (strings.HasSuffix(slot, ":00") || f.virtual()):
		owners[behind] = slot
	}
	return slot
}
