package slurm

import (
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/client/launch"
)

// A task that gets variables gets these two as well, so that what it starts can tell them from a user's own.
const (
	setVariable   = "RAILYARD_HOOK_SET"
	portsVariable = "RAILYARD_HOOK_PORTS"
)

// Inheritance is what a task prolog left in a process's environment.
type Inheritance struct {
	// Names holds the variables that still have the hook's value.
	Names []string
	// Ports holds the ports that the hook would let the task's step use.
	Ports []string
}

// Inherited reads the marks of a task prolog. Without them it is empty.
func Inherited(getenv func(string) string) Inheritance {
	marked := strings.Fields(getenv(setVariable))
	if len(marked) == 0 {
		return Inheritance{}
	}
	i := Inheritance{Names: []string{setVariable, portsVariable}, Ports: strings.Fields(getenv(portsVariable))}
	for _, pair := range marked {
		if name, value, _ := strings.Cut(pair, "="); value != "" && getenv(name) == value {
			i.Names = append(i.Names, name)
		}
	}
	return i
}

// Hide returns the environment as it was before the hook.
func (i Inheritance) Hide(getenv func(string) string) func(string) string {
	return func(name string) string {
		if slices.Contains(i.Names, name) {
			return ""
		}
		return getenv(name)
	}
}

// exportLines returns what Slurm reads from a task prolog. It takes values literally, so nothing is quoted.
func exportLines(stale Inheritance, variables []launch.Variable, ports []string) string {
	var text strings.Builder
	for _, name := range stale.Names {
		text.WriteString("unset " + name + "\n")
	}
	if len(variables) == 0 {
		return text.String()
	}
	pairs := make([]string, len(variables))
	for i, variable := range variables {
		pairs[i] = variable.String()
	}
	for _, pair := range append(pairs, setVariable+"="+strings.Join(pairs, " "), portsVariable+"="+strings.Join(ports, " ")) {
		text.WriteString("export " + pair + "\n")
	}
	return text.String()
}
