package sysfs

import (
	"context"
	"log/slog"
	"os"

	"github.com/jaypipes/ghw"
	"github.com/jaypipes/pcidb"

	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// ProductNames returns the product name of each card and GPU that has one, by
// PCI address. database is a pci.ids file, or "" for this machine's. Loading it
// takes far longer than Read, and it is never downloaded.
func ProductNames(root string, node *topology.Node, database string) (map[string]string, error) {
	t, err := openTree(root)
	if err != nil {
		return nil, err
	}
	defer t.close()
	// Every option is given, so that none comes from the environment.
	db, err := pcidb.New(&pcidb.WithOption{Path: &database, Chroot: new("/"), CacheOnly: new(false), EnableNetworkFetch: new(false)})
	if err != nil {
		return nil, fault.NotFound.Errorf("product names need the pci.ids database; install the package pci.ids or hwdata")
	}
	// ghw gets no tree of its own to scan, as it would follow links out of root.
	catalogue, err := ghw.PCI(context.Background(), ghw.WithPCIDB(db), ghw.WithChroot(os.DevNull),
		ghw.WithDisableTopology(), ghw.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		return nil, err
	}
	names := map[string]string{}
	for address, modalias := range t.modaliases(node) {
		if device := catalogue.ParseDevice(address, modalias); device != nil && device.Product.Name != "unknown" {
			names[address] = device.Product.Name
		}
	}
	return names, nil
}

func (t *tree) modaliases(node *topology.Node) map[string]string {
	modaliases := map[string]string{}
	add := func(address string) {
		if modalias := t.text(pciDir + "/" + address + "/modalias"); modalias != "" {
			modaliases[address] = modalias
		}
	}
	for _, card := range node.Cards {
		add(card.PCI)
	}
	for _, gpu := range node.GPUs {
		add(gpu.PCI)
	}
	return modaliases
}
