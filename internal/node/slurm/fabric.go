package slurm

import (
	"time"

	"github.com/railyard-hpc/railyard/internal/discover/ibdiag"
)

const (
	fabricFile = "fabric"
	// fabricTimeout is the part of a prolog's time that it may spend on the fabric, which answers in milliseconds if at all.
	fabricTimeout = 300 * time.Millisecond
)

// Fabric returns the asker that keeps its answers in the spool. root is the / of the node's hardware.
func (s Spool) Fabric(root string) *ibdiag.Asker {
	return &ibdiag.Asker{Root: root, File: s.path(fabricFile)}
}
