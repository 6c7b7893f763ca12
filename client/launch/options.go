package launch

import (
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/placement/fault"
)

// optionRules sort a launcher's options, named without their dashes.
type optionRules struct {
	// placing options say where ranks go or what they run, which is the plan's to say.
	placing string
	// local options hold for one program of the line only. Each comes with its number of values.
	local map[string]int
}

func openMPIOptions() optionRules {
	return optionRules{
		placing: "n np c N H host hostfile machinefile default-hostfile add-host add-hostfile app rf rankfile " +
			"map-by mapby rank-by rankby bind-to bindto bind-to-core bind-to-socket bycore bynode byslot bysocket " +
			"npernode npersocket pernode ppr nolocal cpu-set cpu-list cpus-per-proc cpus-per-rank slot-list use-hwthread-cpus",
		local: map[string]int{"x": 1, "wdir": 1, "wd": 1, "path": 1, "preload-files": 1, "set-cwd-to-session-dir": 0},
	}
}

func hydraOptions() optionRules {
	return optionRules{
		placing: "n np f host hosts hostlist hostfile machinefile machine ppn perhost rr grr bind-to map-by binding configfile",
		local:   map[string]int{"env": 2, "envlist": 1, "envnone": 0, "envall": 0, "wdir": 1},
	}
}

func srunOptions() optionRules {
	return optionRules{
		placing: "n ntasks N nodes w nodelist F nodefile x exclude m distribution r relative multi-prog cpu-bind cpu_bind " +
			"hint ntasks-per-node ntasks-per-socket ntasks-per-core ntasks-per-gpu",
	}
}

// sortOptions divides the user's options into those that go once on the line and
// those that go before every program. It refuses any that would undo the plan.
func (l *launch) sortOptions(rules optionRules) (global, local []string, err error) {
	placing := strings.Fields(rules.placing)
	for rest := l.Options; len(rest) > 0; {
		name, _, inline := strings.Cut(strings.TrimLeft(rest[0], "-"), "=")
		values, isLocal := rules.local[name]
		switch {
		case rest[0] == ":":
			return nil, nil, fault.Invalid.Errorf("a colon in --launcher-args would start a program that the plan lacks; add programs with --program")
		case !strings.HasPrefix(rest[0], "-"):
			values, isLocal = 0, false
		case slices.Contains(placing, name):
			return nil, nil, fault.Invalid.Errorf("%s in --launcher-args would fight the plan; place the ranks with railyard's --hosts, --np, --map-by and --bind-to", rest[0])
		case strings.HasSuffix(name, "mca") || name == "genv":
			values = 2
		case inline:
			values = 0
		}
		if values >= len(rest) {
			return nil, nil, fault.Invalid.Errorf("%s in --launcher-args lacks a value", rest[0])
		}
		option := rest[:1+values]
		if err := l.checkSetting(option); err != nil {
			return nil, nil, err
		}
		if isLocal {
			local = append(local, option...)
		} else {
			global = append(global, option...)
		}
		rest = rest[len(option):]
	}
	return global, local, nil
}

// checkSetting refuses an option that sets a parameter or variable that the plan decides.
func (l *launch) checkSetting(option []string) error {
	if len(option) < 2 {
		return nil
	}
	variable := VariableSetBy(option)
	refuse := func(wayOut string) error {
		return fault.Invalid.Errorf("%s %s in --launcher-args would fight the plan; %s", option[0], option[1], wayOut)
	}
	if parameter, ok := strings.CutPrefix(variable, "OMPI_MCA_"); ok &&
		(strings.HasPrefix(parameter, "rmaps") && !strings.Contains(parameter, "verbose") || strings.HasSuffix(parameter, "binding_policy")) {
		return refuse("place the ranks with railyard's --map-by and --bind-to")
	}
	if slices.ContainsFunc(l.environment.jobWide, func(v Variable) bool { return v.Name == variable && v.Forced }) {
		return refuse("drop it or --transport")
	}
	if slices.Contains(l.displaced(), variable) {
		return refuse("choose among devices with --include, --exclude and --gpus-per-rank")
	}
	return nil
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
	rules := openMPIOptions()
	if l.Library.UsesHydra() {
		rules = hydraOptions()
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
