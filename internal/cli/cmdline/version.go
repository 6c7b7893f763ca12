package cmdline

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/internal/render/report"
)

// version is set by the linker, for a tree that has no history to take a version from.
var version string

// build is what the Go toolchain recorded in the binary. What it did not record is empty.
type build struct {
	Version    string `json:"version"`
	Commit     string `json:"commit"`
	CommitTime string `json:"commit_time"`
	Modified   bool   `json:"modified"`
	Go         string `json:"go"`
	Platform   string `json:"platform"`
}

// NewVersionCommand returns the version command of a program.
func NewVersionCommand(program string) *cobra.Command {
	var output Format
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print what this program was built from",
		Example: "  " + program + " version --format json",
		Args:    NoArguments,
		RunE:    func(cmd *cobra.Command, _ []string) error { return printVersion(cmd, output) },
	}
	AddFormat(cmd, &output, Text, JSON)
	return cmd
}

func printVersion(cmd *cobra.Command, output Format) error {
	info, _ := debug.ReadBuildInfo()
	info = cmp.Or(info, &debug.BuildInfo{})
	recorded := map[string]string{}
	for _, setting := range info.Settings {
		recorded[setting.Key] = setting.Value
	}
	b := build{
		Version: cmp.Or(version, info.Main.Version), Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH,
		Commit: recorded["vcs.revision"], CommitTime: recorded["vcs.time"], Modified: recorded["vcs.modified"] == "true",
	}
	source := "commit not recorded; build in a git clone with -buildvcs=true"
	if b.Commit != "" {
		source = "commit " + b.Commit + " of " + b.CommitTime
	}
	if b.Modified {
		source += ", modified"
	}
	return output.Print(cmd, b, func(page *report.Page) error {
		page.Verbatim(cmd.Root().Name() + " " + b.Version)
		page.Verbatim(source)
		page.Verbatim("built with " + b.Go + " for " + b.Platform)
		return page.Flush()
	})
}

// AddVersionFlag makes root answer --version. Cobra's own flag would read the build at every start.
func AddVersionFlag(root *cobra.Command) {
	asked, otherwise := root.Flags().Bool("version", false, "print what this program was built from"), root.RunE
	root.RunE = func(cmd *cobra.Command, args []string) error {
		if !*asked {
			return otherwise(cmd, args)
		}
		return printVersion(cmd, Text)
	}
}
