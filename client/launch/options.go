package launch

import (
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/internal/text/dialect"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// sortOptions divides the user's options into those that go once on the line and
// those that go before every program. It refuses any that would undo the plan.
func (l *launch) sortOptions(d *dialect.Dialect) (global, local []string, err error) {
	for _, option := range d.Split(l.Options) {
		if option[0] == ":" {
			return nil, nil, fault.Invalid.Errorf("a colon in --launcher-args would start a program that the plan lacks; add programs with --program")
		}
		if wayOut := l.conflict(d, option); wayOut != "" {
			return nil, nil, dialect.Conflict{Err: fault.Invalid.Errorf("%.200s would fight the plan; %s", strings.Join(option, " "), wayOut)}
		}
		if _, whole := d.First(option); !whole {
			return nil, nil, fault.Invalid.Errorf("the launcher's option %s lacks a value", option[0])
		}
		if d.IsLocal(option) {
			local = append(local, option...)
		} else {
			global = append(global, option...)
		}
	}
	return global, local, nil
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
	case strings.HasPrefix(variable, "I_MPI_PIN_") && l.anySeat(func(rank placement.Rank) bool { return rank.Bound }):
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
	for rank := range l.eachSeat {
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

// setsParameter reports whether the user's options give the variable a value, which then stands.
func setsParameter(options []string, variable string) bool {
	for i := 1; i < len(options); i++ {
		name, _, _ := strings.Cut(options[i], "=")
		if name == variable || strings.HasSuffix(options[i-1], "mca") && "OMPI_MCA_"+name == variable {
			return true
		}
	}
	return false
}

// WithoutConflicts returns the words of those of a launcher's options that Job.Options
// may hold: all but the ones that place ranks or choose what the plan chooses.
func WithoutConflicts(job Job, options [][]string) (kept []string) {
	l, err := prepare(job)
	if err != nil {
		return nil
	}
	rules := dialect.OpenMPI
	if l.Library.UsesHydra() {
		rules = dialect.Hydra
	}
	for _, l.Options = range options {
		if _, _, err := l.sortOptions(rules); err == nil {
			kept = append(kept, l.Options...)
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
