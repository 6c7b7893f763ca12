package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/client/launch"
	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
	"github.com/railyard-hpc/railyard/internal/program"
)

// variableFlags choose which variables the ranks get. Library.Family is empty until the library is known.
type variableFlags struct{ settings launch.Settings }

func (v *variableFlags) add(cmd *cobra.Command, defaultLibrary string) {
	cmd.Flags().Var(parsed(&v.settings.Library, "NAME-VERSION", launch.ParseLibrary), "mpi",
		"the MPI library: openmpi-4.1, mpich, mvapich-2, intelmpi and so on (default "+defaultLibrary+")")
	cmdline.AddChoice(cmd, &v.settings.Transport, "transport", "TRANSPORT", "what reaches other hosts; shared memory stays",
		launch.TransportAuto, launch.TransportOpenIB, launch.TransportUCX)
	cmd.Flags().Var(repeated(&v.settings.Also, "NAMES", parseStacks), "vars", "also set the variables of these libraries, such as nccl,psm3 or openmp")
}

func parseStacks(text string) (stacks []launch.Stack, err error) {
	known := launch.Stacks()
	for name := range strings.SplitSeq(strings.ToLower(text), ",") {
		if !slices.Contains(known, launch.Stack(name)) {
			return nil, fmt.Errorf("choose from %s", cmdline.Choices(known))
		}
		stacks = append(stacks, launch.Stack(name))
	}
	return stacks, nil
}

// askLibrary asks a launcher which library it belongs to.
func askLibrary(ctx context.Context, launcher string) (launch.Library, bool) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	// Some launchers print it on standard error, and some then fail.
	banner, _ := program.Run(ctx, "", launcher, "--version")
	return launch.Recognize(banner.Stdout + banner.Stderr)
}
