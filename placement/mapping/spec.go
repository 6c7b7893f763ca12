package mapping

import (
	"cmp"

	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/hostlist"
)

// The limits of one job.
const (
	MaxHosts        = hostlist.MaxHosts
	MaxRanks        = 1 << 22
	MaxRanksPerHost = 1 << 14
	// Like hosts are solved once, so these two bound a job's time and memory.
	maxUnlikeRanks = 1 << 20
	maxUnlikeCores = 1 << 21
)

// Object is something that ranks are mapped or bound to.
type Object string

// The objects. The zero value asks for Open MPI's default.
const (
	Default  Object = ""
	None     Object = "none"
	Slot     Object = "slot"
	Node     Object = "node"
	Socket   Object = "socket"
	NUMA     Object = "numa"
	L3Cache  Object = "l3cache"
	Core     Object = "core"
	HWThread Object = "hwthread"
	Rail     Object = "rail"
	GPU      Object = "gpu"
)

// isDevice reports whether the object's CPUs come from Targets.
func (o Object) isDevice() bool { return o == Rail || o == GPU }

// isPart reports whether the object is a piece of a host that holds CPUs.
func (o Object) isPart() bool {
	return o == Socket || o == NUMA || o == L3Cache || o == Core || o == HWThread
}

// Spec says how many ranks there are and where they go. The zero value is mpirun without options.
type Spec struct {
	// Ranks is the job's size. Zero means as many as the mapping holds.
	Ranks  int
	MapBy  MapBy
	BindTo BindTo
	// CPUSet limits the job to these CPUs, in the operating system's numbers, on every host. Empty means no limit.
	CPUSet cpuset.Set
	// Rankfile, when given, places every rank in place of MapBy and BindTo.
	Rankfile []Pin
}

// MapBy is the value of --map-by.
type MapBy struct {
	Object Object
	// PerObject is the N of ppr:N:object, or zero.
	PerObject int
	// CoresPerRank is the n of :PE=n, or zero.
	CoresPerRank  int
	Span          bool
	Oversubscribe bool
}

// BindTo is the value of --bind-to. Rail and GPU stand for the CPUs beside the
// device that the rank is mapped to. The planner then divides those of GPUs: see Shape.Divide.
type BindTo struct {
	Object          Object
	OverloadAllowed bool
}

// Pin is one line of a rankfile.
type Pin struct {
	Rank int
	Host string
	// Slots is the text after "slot=", in hwloc's logical numbers, such as 1:0-2.
	Slots string
}

// Validate reports what is wrong with the job on any hardware.
func (s Spec) Validate() error {
	switch {
	case s.Ranks < 0:
		return fault.Invalid.Errorf("a job cannot have %d ranks; ask for 1 or more", s.Ranks)
	case s.Ranks > MaxRanks || len(s.Rankfile) > MaxRanks:
		return tooManyRanks(max(s.Ranks, len(s.Rankfile)))
	}
	if err := cmp.Or(s.MapBy.validate(), s.BindTo.validate()); err != nil {
		return err
	}
	by, to := s.MapBy, s.BindTo.Object
	toCPUs := to == Default || to == Core || to == HWThread
	switch {
	case len(s.Rankfile) > 0 && (by != MapBy{Oversubscribe: by.Oversubscribe} || !toCPUs):
		return fault.Invalid.Errorf("a rankfile already places and binds every rank; leave out --map-by and --bind-to, or the rankfile")
	case to.isDevice() && to != by.Object:
		return fault.Invalid.Errorf("--bind-to %s needs --map-by %[1]s", to)
	case by.CoresPerRank > 0 && (!toCPUs && to != None || to == Core && s.countsThreads()):
		return fault.Invalid.Errorf("PE=%d binds each rank to %ss, which conflicts with --bind-to %s; leave out one of them", by.CoresPerRank, s.unit(), to)
	}
	return nil
}

// countsThreads reports whether a hardware thread, not a core, is what one rank occupies.
func (s Spec) countsThreads() bool {
	return s.BindTo.Object == HWThread || s.MapBy.Object == HWThread && s.MapBy.PerObject == 0
}

// unit returns what one rank occupies, and what PE counts.
func (s Spec) unit() Object {
	if s.countsThreads() {
		return HWThread
	}
	return Core
}

// withDefaults fills in what Open MPI chooses for a job of that size.
func (s Spec) withDefaults(ranks int) Spec {
	bySize := NUMA
	if ranks <= 2 {
		bySize = s.unit()
	}
	by, to := &s.MapBy, &s.BindTo
	switch {
	case to.Object != Default:
	case by.CoresPerRank > 0:
		to.Object = s.unit()
	case by.Object.isDevice(), by.Object.isPart() && by.PerObject == 0:
		to.Object = by.Object
	default:
		to.Object = bySize
	}
	switch {
	case by.Object != Default:
	case by.CoresPerRank > 0 || by.Span:
		by.Object = Socket
	default:
		by.Object = bySize
	}
	s.Ranks = ranks
	return s
}

func tooManyRanks(ranks int) error {
	return fault.TooLarge.Errorf("%d ranks are past the limit of %d in one job; ask for fewer with --np", ranks, MaxRanks)
}

func tooManyRanksOn(host string, ranks int) error {
	return fault.TooLarge.Errorf("%d ranks on %s are past the limit of %d on one host; use more hosts or fewer ranks", ranks, host, MaxRanksPerHost)
}

func tooManyUnlike(things string, limit int) error {
	return fault.TooLarge.Errorf("the job's unlike hosts have more than the limit of %d %s; give like hosts the same slots and CPUs", limit, things)
}

func tooManyHosts() error {
	return fault.TooLarge.Errorf("the job has more than the limit of %d hosts", MaxHosts)
}
