package cli

import (
	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/client/launch"
	"github.com/railyard-hpc/railyard/internal/diagnose/hostscript"
	"github.com/railyard-hpc/railyard/internal/diagnose/verify"
)

// onEachHost returns the words that go before a hostscript to run it once on each host, in order. This host alone needs no launcher.
func (r *runFlags) onEachHost(cmd *cobra.Command, hosts []string) ([]string, error) {
	if len(hosts) == 1 && runsHere(hosts[0]) && !r.usesSrun() {
		return hostscript.Here(), nil
	}
	if r.launcherPath == "" {
		if err := r.findLauncher(cmd); err != nil {
			return nil, err
		}
	}
	library := r.launch.settings.Library
	options := verify.ScriptOptions(r.launcher, library.UsesHydra(), r.launch.options)
	words, err := launch.OnEachHost(hosts, library, options, launch.Start{Srun: r.usesSrun(), Save: saveNameless})
	return append([]string{r.launcher}, words...), err
}
