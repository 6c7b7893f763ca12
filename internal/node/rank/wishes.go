package rank

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/client/launch"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// The variables by which a job steers the choice.
const (
	PolicyVariable       = "RAILYARD_POLICY"
	PortsPerRankVariable = "RAILYARD_PORTS_PER_RANK"
	RemoteFactorVariable = "RAILYARD_REMOTE_FACTOR"
	LibraryVariable      = "RAILYARD_MPI"
)

// Wishes is what a job has asked for.
type Wishes struct {
	Options  placement.Options
	Settings launch.Settings
	// Off means that nothing is to be chosen. Observe means that the choice is made, but no variable is set.
	Off, Observe bool
}

// Read takes over the values of the RAILYARD_ variables that are set, and returns the first that is wrong as an error.
// Unless the library has been named, it is told from the launcher, which is quicker than asking it.
func (w *Wishes) Read(getenv func(string) string, launcher Launcher) (first error) {
	read := func(name string, parse func(text string) error) {
		if text := getenv(name); text != "" {
			if err := parse(text); err != nil {
				first = cmp.Or(first, fault.Invalid.Errorf("%s is %.40q; %w", name, text, err))
			}
		}
	}
	read(PolicyVariable, w.setPolicy)
	read(PortsPerRankVariable, func(text string) (err error) {
		w.Options.PortsPerRank, err = ParsePortsPerRank(text)
		return err
	})
	read(RemoteFactorVariable, func(text string) (err error) {
		w.Options.RemoteFactor, err = placement.ParseRemoteFactor(text)
		return err
	})
	read(LibraryVariable, func(text string) (err error) {
		w.Settings.Library, err = launch.ParseLibrary(text)
		return err
	})
	switch library := &w.Settings.Library; {
	case library.Family != "":
	case launcher == OpenMPI:
		// Open MPI 5 tells its ranks its version. Without one the library stays unknown.
		*library, _ = launch.ParseLibrary("openmpi-" + getenv("OMPI_VERSION"))
	case launcher == MpirunRSH && getenv(mvapich3LocalRank) != "":
		*library = launch.Library{Family: launch.MVAPICH, Version: []int{3}}
	case launcher == MpirunRSH:
		library.Family = launch.MVAPICH
	case getenv("I_MPI_ROOT") != "":
		library.Family = launch.IntelMPI
	case launcher == Hydra, launcher == PALS:
		library.Family = launch.MPICH
	}
	return first
}

func (w *Wishes) setPolicy(text string) (err error) {
	switch text = strings.ToLower(text); text {
	case "off":
		w.Off = true
	case "observe":
		w.Observe = true
	default:
		if w.Options.Policy, err = placement.ParsePolicy(text); err != nil {
			return fault.Invalid.Errorf("use auto, local, nearest, observe or off")
		}
	}
	return nil
}

// ParsePortsPerRank returns 0 for auto.
func ParsePortsPerRank(text string) (int, error) {
	count, err := strconv.ParseInt(text, 10, 32)
	if text != "auto" && (err != nil || count < 1) {
		return 0, fault.Invalid.Errorf("give a whole number of 1 or more, or auto")
	}
	return int(count), nil
}
