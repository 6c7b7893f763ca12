package launch

import (
	"slices"

	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Notes says where a format's text does less than the plan says, and what to do about it.
func Notes(format Format, job Job) []string {
	l, err := prepare(job)
	if err != nil || format == Rankfile {
		return nil
	}
	var notes []string
	if slices.ContainsFunc(l.seats, func(rank placement.Rank) bool { return l.environment.devices(rank.Layout, rank.Seat).sharesEFA() }) {
		notes = append(notes, "every rank keeps all usable EFA devices, as NCCL on these GPU nodes needs; "+
			"if the program does not use NCCL, --vars efa gives each rank its own")
	}
	if UCXNeedsTCP(l.UCXTransports) && (l.Plan.Network == topology.InfiniBand || l.Plan.Network == topology.RoCE) {
		notes = append(notes, "UCX keeps all its devices, drained ones too, as UCX_TLS="+l.UCXTransports+" needs TCP; add ud to it, or unset it")
	}
	if format == Appfile && len(l.Library.Version) == 0 && l.crowded() {
		notes = append(notes, "Open MPI 5 refuses this appfile, which has more ranks than cores; --mpi openmpi-5 writes one that it takes")
	}
	return notes
}
