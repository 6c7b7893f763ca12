package daemon

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
	"github.com/railyard-hpc/railyard/internal/render/report"
)

func run(t *testing.T, args ...string) (stdout, stderr string, status int) {
	t.Helper()
	var out, messages strings.Builder
	root := newRootCommand()
	root.SetOut(&out)
	root.SetErr(&messages)
	status = cmdline.Execute(t.Context(), root, args)
	return out.String(), messages.String(), status
}

func TestEveryHelpHasAnExampleAndFits(t *testing.T) {
	for commands := []*cobra.Command{Command()}; len(commands) > 0; commands = append(commands[1:], commands[0].Commands()...) {
		cmd := commands[0]
		help, _, status := run(t, append(strings.Fields(cmd.CommandPath())[1:], "--help")...)
		if status != 0 || !strings.Contains(help, "\nExamples:\n") || !strings.Contains(cmd.Example, "railyardd ") {
			t.Errorf("%s has no example, or exits with %d", cmd.CommandPath(), status)
		}
		// An example stays on one line, to be copied.
		for line := range strings.SplitSeq(strings.Replace(help, cmd.Example, "", 1), "\n") {
			if len(line) > report.Width {
				t.Errorf("%s: too wide: %q", cmd.CommandPath(), line)
			}
		}
	}
}

func TestAWrongCallNamesItsWayOut(t *testing.T) {
	for call, want := range map[string]string{
		"--lisen x":           "did you mean --listen?",
		"--log-format xml":    "choose from text, json",
		"certs --days x":      "see 'railyardd certs --help'",
		"backup":              "needs one file",
		"bakup file":          `unexpected argument "bakup"`,
		"help nothing":        `unexpected argument "nothing"`,
		"version --format sh": "choose from text, json",
	} {
		stdout, stderr, status := run(t, strings.Fields(call)...)
		if status != 2 || stdout != "" || !strings.HasPrefix(stderr, "railyardd: ") || !strings.Contains(stderr, want) {
			t.Errorf("railyardd %s: status %d, output %q, message %q; want 2 and only a message with %q", call, status, stdout, stderr, want)
		}
	}
}

func TestVersionHasEveryFormat(t *testing.T) {
	text, _, _ := run(t, "--version")
	for _, format := range []string{"text", "table"} {
		if got, _, _ := run(t, "version", "--format", format); got != text || !strings.HasPrefix(got, "railyardd ") {
			t.Errorf("--format %s prints %q, and --version %q", format, got, text)
		}
	}
	if got, _, _ := run(t, "version", "--format", "json"); !json.Valid([]byte(got)) {
		t.Errorf("not JSON: %q", got)
	}
}
