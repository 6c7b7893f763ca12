package slurm

import "github.com/railyard-hpc/railyard/client/launch"

// leavesOutVerbs reports whether narrowing UCX_NET_DEVICES to RDMA ports would break a job with this UCX_TLS.
func leavesOutVerbs(transports string) bool { return launch.UCXNeedsTCP(transports) }
