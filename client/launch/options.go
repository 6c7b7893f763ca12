package launch

import (
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/internal/text/dialect"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// sortedOptions are the user's options for the launcher.
type sortedOptions struct {
	// global words go once on the line, and local ones before every program.
	global, local []string
	// given names the variables that the options set. Their values stand.
	given []string
}

// sortOptions reads the words as srun does, or else as the library's own launcher does. It refuses any that would undo the plan.
func (l *launch) sortOptions(words []string, srun bool) (sorted sortedOptions, err error) {
	d := dialect.OfMpirun(l.Library.UsesHydra())
	if srun {
		d = dialect.Srun
	}
	for _, option := range d.Split(words) {
		if option[0] == ":" {
			return sorted, fault.Invalid.Errorf("a colon in --launcher-args would start a program that the plan lacks; add programs with --program")
		}
		if wayOut := l.conflict(d, option); wayOut != "" {
			return sorted, dialect.Conflict{Err: fault.Invalid.Errorf("%.200s would fight the plan; %s", strings.Join(option, " "), wayOut)}
		}
		if _, whole := d.First(option); !whole {
			return sorted, fault.Invalid.Errorf("the launcher's option %s lacks a value", option[0])
		}
		if d.IsLocal(option) {
			sorted.local = append(sorted.local, option...)
		} else {
			sorted.global = append(sorted.global, option...)
		}
		sorted.given = append(sorted.given, VariableSetBy(option))
	}
	return sorted, nil
}

// conflict returns what to do in place of an option that decides what the plan decides. It is empty for any other.
func (l *launch) conflict(d *dialect.Dialect, option dialect.Option) (wayOut string) {
	variable := VariableSetBy(option)
	parameter, isMCA := strings.CutPrefix(variable, "OMPI_MCA_")
	switch {
	case d.Places(option),
		isMCA && (strings.HasPrefix(parameter, "rmaps") && !strings.Contains(parameter, "verbose") || strings.HasSuffix(parameter, "binding_policy")):
		return "place the ranks with railyard's --hosts, --np, --map-by and --bind-to"
	case variable == "":
	case strings.HasPrefix(variable, "I_MPI_PIN_") && l.bindsAny():
		return "leave the binding to Intel MPI with --bind-to none"
	case slices.ContainsFunc(l.environment.jobWide, func(v Variable) bool { return v.Name == variable && v.Forced }):
		return "drop it or --transport"
	case slices.Contains(l.displaced(), variable):
		return "choose among devices with --include, --exclude and --gpus-per-rank"
	}
	return ""
}

// displaced lists the variables by which a user would choose the devices that the plan chooses.
func (l *launch) displaced() []string {
	steered := map[Stack]bool{}
	for _, rank := range l.seats {
		for _, variable := range l.environment.For(rank.Layout, rank.Seat) {
			steered[variable.Stack] = true
		}
	}
	var names []string
	for _, row := range slices.Concat(networkStacks(), gpuStacks()) {
		if steered[row.stack] {
			names = append(names, row.choices...)
		}
	}
	return names
}

// WithoutConflicts returns the words of those of a launcher's options that Job.Options
// may hold: all but the ones that place ranks or choose what the plan chooses.
func WithoutConflicts(job Job, options [][]string) (kept []string) {
	l, err := prepare(job)
	if err != nil {
		return nil
	}
	for _, option := range options {
		if _, err := l.sortOptions(option, false); err == nil {
			kept = append(kept, option...)
		}
	}
	return kept
}

// VariableSetBy returns the variable that a launcher's option would set, such as
// OMPI_MCA_btl for --mca btl self, and PATH for -x PATH=/bin. It is empty for an option without a value.
func VariableSetBy(option []string) string {
	if len(option) < 2 {
		return ""
	}
	name, _, _ := strings.Cut(option[1], "=")
	if flag, _, _ := strings.Cut(option[0], "="); strings.HasSuffix(flag, "mca") {
		return "OMPI_MCA_" + name
	}
	return name
}
