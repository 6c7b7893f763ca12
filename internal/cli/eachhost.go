package cli

import (
	"path/filepath"

	"github.com/railyard-hpc/railyard/client/launch"
	"github.com/railyard-hpc/railyard/internal/diagnose/hostscript"
	"github.com/railyard-hpc/railyard/internal/diagnose/verify"
)

// onEachHost returns the words that go before a hostscript to run it once on each of a job's hosts, in order.
func onEachHost(launcher string, job launch.Job) ([]string, error) {
	srun := filepath.Base(launcher) == "srun"
	if hosts := job.Plan.Hosts; len(hosts) == 1 && isThisHost(hosts[0].Host) && !srun {
		return hostscript.Here(), nil
	}
	job.Options = verify.ScriptOptions(launcher, job.Library.UsesHydra(), job.Options)
	words, err := launch.OnEachHost(job, launch.Start{Srun: srun, Save: saveNameless}, nil)
	return append([]string{launcher}, words...), err
}
