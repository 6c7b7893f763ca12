package doctor

import (
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// nameTheLibrary is no Fix, so that the report of a healthy export folds this check with the other skipped ones.
const nameTheLibrary = "Name the library with --mpi, as in --mpi openmpi-4.1.4."

// mpiVersion finds the known faults of a release of Open MPI that bear on these hosts.
func mpiVersion(s *Subject) Finding {
	m := s.MPI
	switch {
	case m.Family == "":
		return Skipped.because("%s %s", m.Unknown, nameTheLibrary)
	case !m.isOpenMPI():
		return Skipped.because("The rules are for Open MPI, and the library is %s.", m.title())
	case len(m.Version) == 0:
		return Skipped.because("The version of Open MPI is not known. %s", nameTheLibrary)
	case len(s.withCards) == 0 && !m.Named:
		return Skipped.because("The library is %s, but there is no RDMA device for its faults to affect.", m.title())
	case m.From(4):
		return infiniBandRoute(s)
	case slices.Equal(m.Version, []int{2, 0, 0}):
		return gravest(slowSharedMemory(m), zeroDistance(s))
	case slices.Equal(m.Version, []int{2, 0}) || slices.Equal(m.Version, []int{2}):
		return gravest(Skipped.because("Open MPI 2.0.0 has slow shared memory, and 2.0.1 does not; name the release in full."), zeroDistance(s))
	}
	return zeroDistance(s)
}

func slowSharedMemory(m MPI) Finding {
	if m.Build != nil && !m.Build.selects("btl", "openib") {
		return OK.because("Open MPI 2.0.0 has slow shared memory only with openib, which is off.")
	}
	return Warn.because("In Open MPI 2.0.0 merely enabling openib cuts shared-memory bandwidth, from about 9,000 to 3,750 MB/s in one report.").
		fixedBy("Upgrade to 2.0.1 or later. Until then, railyard's launch lines for --mpi openmpi-2.0.0 avoid it.")
}

// zeroDistance is about the releases that rank devices with hwloc 1.
func zeroDistance(s *Subject) Finding {
	title := s.MPI.title()
	switch {
	case s.MPI.lacksOpenib():
		return Skipped.because("%s was built without openib, whose faults these rules are about.", title)
	case len(s.withCards) == 0:
		return Skipped.because("%s ranks an unknown distance as 0, the nearest, but there is no RDMA device to rank.", title)
	}
	return s.eachHost(func(host topology.Host) Finding {
		cards := byCard(inUse(host.Topology))
		for _, card := range cards {
			if len(cards) > 1 && !card[0].Card.LocalityKnown() {
				return Warn.because("%s ranks an unknown distance as 0, the nearest, and nothing says where %s is. Every bound rank will use it and skip the located cards as too far away.",
					title, card[0].Device).fixedBy("Start jobs with railyard run, which gives each rank its port, or add --mca btl_openib_ignore_locality 1.")
			}
		}
		return OK.because("%s ranks an unknown distance as 0, the nearest, but here no card of unknown locality competes with another.", title)
	})
}

// infiniBandRoute finds an Open MPI 4 or later that would carry InfiniBand traffic over TCP.
func infiniBandRoute(s *Subject) Finding {
	m := s.MPI
	rule := m.title() + " leaves InfiniBand to UCX; its openib BTL needs btl_openib_allow_ib."
	fix := "Build Open MPI with UCX and keep it selected (--mca pml ucx), or add to mpirun:" +
		verbatim("--mca pml ob1 --mca btl openib,vader,self --mca btl_openib_allow_ib 1")
	if m.From(5) {
		rule = m.title() + " has no openib BTL, so btl_openib_* settings do nothing and InfiniBand needs UCX."
		fix = "Build Open MPI with UCX, keep it selected (--mca pml ucx), and choose ports with UCX_NET_DEVICES, as railyard does."
	}
	if len(s.withCards) == 0 {
		return Skipped.because("%s There is no RDMA device.", rule)
	}
	return s.eachHost(func(host topology.Host) Finding {
		ports := lists.Where(inUse(host.Topology), func(p topology.PortRef) bool { return p.Fabric.Network == topology.InfiniBand })
		switch b := m.Build; {
		case len(ports) == 0:
			return OK.because("%s No InfiniBand port is in use.", rule)
		case b == nil:
			return Skipped.because("%s What this one was built with shows only where it is installed.", rule).fixedBy("%s", fix)
		case b.selects("pml", "ucx"):
			return OK.because("%s This one has UCX.", rule)
		case b.selects("btl", "openib") && b.parameters["btl_openib_allow_ib"] == "true":
			return OK.because("%s This one has that set.", rule)
		case b.selects("pml", "cm") && (b.selects("mtl", "ofi") || b.selects("mtl", "psm") && strings.HasPrefix(ports[0].Device, "qib")):
			return OK.because("%s This one goes through libfabric or PSM instead.", rule)
		case b.has("pml", "ucx"):
			return Warn.because("%s This one has UCX, but the setting pml = %s turns it off, so jobs fall back to TCP.", rule, b.parameters["pml"]).
				fixedBy("Add --mca pml ucx to mpirun, or remove the setting from openmpi-mca-params.conf or the environment.")
		}
		return Warn.because("%s This one has no way to use %s, so jobs fall back to TCP.", rule, portNames(ports)).fixedBy("%s", fix)
	})
}
