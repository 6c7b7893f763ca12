package cmdline

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/internal/cli/version"
	"github.com/railyard-hpc/railyard/internal/render/report"
)

// NewVersionCommand returns the version command of a program.
func NewVersionCommand(program string) *cobra.Command {
	var output Format
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print what this program was built from",
		Example: "  " + program + " version --format json",
		Args:    NoArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if output == JSON {
				return report.JSON(cmd.OutOrStdout(), version.Read())
			}
			return printVersion(cmd)
		},
	}
	AddFormat(cmd, &output, Text, JSON)
	return cmd
}

// printVersion writes the build for people to read, under the name of cmd's program.
func printVersion(cmd *cobra.Command) error {
	b := version.Read()
	source := "commit not recorded; build in a git clone with -buildvcs=true"
	if b.Commit != "" {
		source = "commit " + b.Commit + " of " + b.CommitTime
	}
	if b.Modified {
		source += ", modified"
	}
	_, err := io.WriteString(cmd.OutOrStdout(), cmd.Root().Name()+" "+b.Version+"\n"+source+"\nbuilt with "+b.Go+" for "+b.Platform+"\n")
	return err
}

// AddVersionFlag makes root answer --version. Cobra's own flag would read the build at every start.
func AddVersionFlag(root *cobra.Command) {
	asked, otherwise := root.Flags().Bool("version", false, "print what this program was built from"), root.RunE
	root.RunE = func(cmd *cobra.Command, args []string) error {
		if !*asked {
			return otherwise(cmd, args)
		}
		return printVersion(cmd)
	}
}
