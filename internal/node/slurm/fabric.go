package slurm

import (
	"github.com/railyard-hpc/railyard/internal/discover/ibdiag"
)

const fabricFile = "fabric"

// Fabric returns the asker that keeps its answers in the spool. root is the / of the node's hardware.
func (s Spool) Fabric(root string) *ibdiag.Asker {
	return &ibdiag.Asker{Root: root, File: s.path(fabricFile)}
}
