package sysfs

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/jaypipes/ghw"
	"github.com/jaypipes/pcidb"

	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// loadNames reads a pci.ids file, or this machine's for "". That takes far longer than Read.
// Every option is given, so that none comes from the environment and nothing is downloaded.
func loadNames(database string) (*pcidb.PCIDB, error) {
	return pcidb.New(&pcidb.WithOption{Path: &database, Chroot: new("/"), CacheOnly: new(false), EnableNetworkFetch: new(false)})
}

// pciDevices lists the bus. ghw looks for a database of its own unless it is given one.
func pciDevices(ctx context.Context, names *pcidb.PCIDB) []*ghw.PCIDevice {
	bus, err := ghw.PCI(ctx, ghw.WithPCIDB(names))
	if err != nil {
		return nil
	}
	return bus.Devices
}

// ProductNames returns the product name of each card and GPU that has one, by
// PCI address. database is a pci.ids file, or "" for this machine's.
func ProductNames(root string, node *topology.Node, database string) (map[string]string, error) {
	db, err := loadNames(database)
	if err != nil {
		return nil, fault.NotFound.Errorf("product names need the pci.ids database; install the package pci.ids or hwdata")
	}
	names := map[string]string{}
	return names, withGHW(root, func(ctx context.Context) {
		for _, device := range pciDevices(ctx, db) {
			isCard := slices.ContainsFunc(node.Cards, func(card topology.Card) bool { return card.PCI == device.Address })
			isGPU := slices.ContainsFunc(node.GPUs, func(gpu topology.GPU) bool { return gpu.PCI == device.Address })
			if name := named(device.Product.Name); name != "" && (isCard || isGPU) {
				names[device.Address] = name
			}
		}
	})
}

// driverless describes the InfiniBand and Omni-Path functions that have no RDMA device.
func (t *tree) driverless(ctx context.Context, node *topology.Node) (driverless []string) {
	// A copy may not say which function a port is on.
	if slices.ContainsFunc(node.Ports(), func(p topology.PortRef) bool { return p.PCI == "" && !p.Fabric.Network.IsEthernet() }) {
		return nil
	}
	for _, device := range pciDevices(ctx, &pcidb.PCIDB{}) {
		class, _ := strconv.ParseUint(device.Class.ID+device.Subclass.ID, 16, 16)
		// A multi-port device serves all its card's functions, and those under vfio are for guests.
		slot, _, _ := strings.Cut(device.Address, ".")
		served := slices.ContainsFunc(node.Cards, func(card topology.Card) bool { return strings.HasPrefix(card.PCI, slot) })
		if topology.IsFabricClass(uint16(class)) && !served && !strings.Contains(device.Driver, "vfio") && !t.isVirtual(device.Address) {
			driverless = append(driverless, describe(device))
		}
	}
	return driverless
}

func (t *tree) isVirtual(address string) bool {
	return t.target(t.follow(pciDir+"/"+address)+"/physfn") != ""
}

// describe returns an address with what is known of it, such as "0000:81:00.0 (ConnectX-5) under mlx5_core".
func describe(device *ghw.PCIDevice) string {
	text := device.Address
	if db, err := loadNames(""); err == nil && db.Products[device.Vendor.ID+device.Product.ID] != nil {
		text += " (" + topology.Label(db.Products[device.Vendor.ID+device.Product.ID].Name) + ")"
	}
	if device.Driver != "" {
		text += " under " + device.Driver
	}
	return text
}
