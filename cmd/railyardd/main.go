// Railyardd keeps a cluster's nodes and plans jobs on them over gRPC.
package main

import (
	"os"

	"github.com/railyard-hpc/railyard/internal/cli/daemon"
)

func main() { os.Exit(daemon.Main()) }
