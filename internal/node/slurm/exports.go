package slurm

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/client/launch"
)

// A task that gets variables gets these too, so that what it starts can tell them from the user's own.
const (
	// setVariable holds NAME=value of each, between blanks.
	setVariable = "RAILYARD_HOOK_SET"
	// wasVariable holds the values that they replaced, written like a URL's query.
	wasVariable = "RAILYARD_HOOK_WAS"
)

// Inheritance maps each variable that a task prolog has set to its earlier value, which is mostly empty.
type Inheritance map[string]string

// Inherited reads the marks of a task prolog. It leaves out the variables that the user has set since.
func Inherited(getenv func(string) string) Inheritance {
	marked := strings.Fields(getenv(setVariable))
	if len(marked) == 0 {
		return nil
	}
	was, _ := url.ParseQuery(getenv(wasVariable)) // what could be read is still of use
	i := Inheritance{setVariable: "", wasVariable: ""}
	for _, pair := range marked {
		if name, value, _ := strings.Cut(pair, "="); value != "" && getenv(name) == value {
			i[name] = was.Get(name)
		}
	}
	return i
}

// Undo returns the environment as it was before the hook.
func (i Inheritance) Undo(getenv func(string) string) func(string) string {
	return func(name string) string {
		if was, set := i[name]; set {
			return was
		}
		return getenv(name)
	}
}

// exportLines returns what Slurm reads from a task prolog. It takes values literally, so nothing is quoted.
// getenv is the environment with the inheritance undone.
func exportLines(inherited Inheritance, variables []launch.Variable, getenv func(string) string) string {
	var text strings.Builder
	export := func(name, value string) {
		// A line break would start another command.
		text.WriteString("export " + name + "=" + strings.ReplaceAll(value, "\n", " ") + "\n")
	}
	for _, name := range slices.Sorted(maps.Keys(inherited)) {
		if inherited[name] == "" {
			text.WriteString("unset " + name + "\n")
		} else {
			export(name, inherited[name])
		}
	}
	var pairs []string
	was := url.Values{}
	for _, v := range variables {
		export(v.Name, v.Value)
		if pairs = append(pairs, v.String()); getenv(v.Name) != "" {
			was.Set(v.Name, getenv(v.Name))
		}
	}
	if len(pairs) > 0 {
		export(setVariable, strings.Join(pairs, " "))
	}
	if len(was) > 0 {
		export(wasVariable, was.Encode())
	}
	return text.String()
}
