package cli

import (
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
	"github.com/railyard-hpc/railyard/internal/discover/sysfs"
	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// showProducts lists the product names of the node's cards and GPUs.
func (c *showCommand) showProducts(cmd *cobra.Command, node *topology.Node) error {
	if c.source.remote() || c.source.topology != "" || c.output == cmdline.SVG {
		return fault.Invalid.Errorf("--products reads this machine or --root, and prints a table or JSON; drop it, or run it on the node")
	}
	names, err := sysfs.ProductNames(c.source.rootDir(), node, "")
	if err != nil {
		return err
	}
	table := report.Table{Header: []string{"PCI", "PRODUCT"}}
	for _, address := range slices.Sorted(maps.Keys(names)) {
		table.Rows = append(table.Rows, []report.Cell{{Text: address}, {Text: names[address]}})
	}
	return c.output.Print(cmd, map[string]any{"products": names}, func(page *report.Page) error {
		page.Table(table)
		return page.Flush()
	})
}
