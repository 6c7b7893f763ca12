package doctor

import (
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/client/launch"
)

// MPI is what is known of the library that jobs use.
type MPI struct {
	// Library has no Family when it is unknown, and Unknown then says why.
	launch.Library
	Unknown string
	// Named is set when the user named the library, and so asks about it.
	Named bool
	// Build is nil unless the library is an Open MPI that could be asked.
	Build *Build
}

// Build is what an installed Open MPI was built with, and how it is set up.
type Build struct {
	// components holds names such as "btl/openib".
	components []string
	parameters map[string]string
	// choices holds the values that a parameter can take, in the library's order.
	choices map[string][]string
}

// parseBuild reads the output of ompi_info --parsable --all. It returns nil if that lists no component.
func parseBuild(output string) *Build {
	b := &Build{parameters: map[string]string{}, choices: map[string][]string{}}
	for line := range strings.Lines(output) {
		// mca:FRAMEWORK:COMPONENT:version:... or mca:FRAMEWORK:COMPONENT:param:NAME:KEY:VALUE
		fields := strings.SplitN(strings.TrimSpace(line), ":", 7)
		switch {
		case len(fields) < 5 || fields[0] != "mca":
		case fields[3] == "version":
			b.components = append(b.components, fields[1]+"/"+fields[2])
		case fields[3] != "param" || len(fields) < 7:
		case fields[5] == "value":
			b.parameters[fields[4]] = strings.Trim(fields[6], `"`)
		case fields[5] == "enumerator":
			b.choices[fields[4]] = append(b.choices[fields[4]], fields[6][strings.LastIndexByte(fields[6], ':')+1:])
		}
	}
	if b.components == nil {
		return nil
	}
	return b
}

func (b *Build) has(framework, component string) bool {
	return slices.Contains(b.components, framework+"/"+component)
}

// selects reports whether a component is built, and passes a setting such as btl = ^openib,ofi.
func (b *Build) selects(framework, component string) bool {
	list, excludes := strings.CutPrefix(b.parameters[framework], "^")
	return b.has(framework, component) && (list == "" || slices.Contains(strings.Split(list, ","), component) != excludes)
}

func (m MPI) isOpenMPI() bool { return m.Family == launch.OpenMPI }

func (m MPI) lacksOpenib() bool {
	return m.UsesHydra() || m.From(5) || m.Build != nil && !m.Build.has("btl", "openib")
}

// receiveQueues returns the library's btl_openib_receive_queues, or its version's default.
func (m MPI) receiveQueues() Queues {
	switch {
	case m.Build != nil && m.Build.parameters["btl_openib_receive_queues"] != "":
		return Queues(m.Build.parameters["btl_openib_receive_queues"])
	case m.Before(2):
		return perPeerQueues
	}
	return sharedQueues
}

// title is like "Open MPI 4.1.4".
func (m MPI) title() string {
	return strings.Replace(strings.Replace(m.String(), "-", " ", 1), string(launch.OpenMPI), "Open MPI", 1)
}
