package cli

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"flag"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/internal/testenv"
)

var update = flag.Bool("update", false, "rewrite the picture in docs")

// output runs a command that must succeed in this process.
func output(t *testing.T, args ...string) string {
	t.Helper()
	var stdout, stderr bytes.Buffer
	if status := Run(t.Context(), args, nil, &stdout, &stderr); status != 0 {
		t.Fatalf("railyard %s: exit status %d: %s", strings.Join(args, " "), status, &stderr)
	}
	return stdout.String()
}

func TestEveryHelpHasAnExampleAndFits(t *testing.T) {
	var visit func(cmd *cobra.Command)
	visit = func(cmd *cobra.Command) {
		help := output(t, append(strings.Fields(cmd.CommandPath())[1:], "--help")...)
		if !strings.Contains(help, "\nExamples:\n") {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		// An example stays on one line, to be copied.
		if line := misfit(strings.Replace(help, cmd.Example, "", 1)); line != "" {
			t.Errorf("%s: too wide: %q", cmd.CommandPath(), line)
		}
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
	}
	visit(Command())
}

func TestASubcommandIsBuiltAloneByItsName(t *testing.T) {
	for _, sub := range subcommands {
		if built := newRootCommand(sub.name).Commands(); len(built) != 1 || built[0].Name() != sub.name {
			t.Errorf("%s builds %d commands, the first being %s", sub.name, len(built), built[0].Name())
		}
	}
}

func TestSingleDashesAreOnlyRewrittenInOurOwnFlags(t *testing.T) {
	for given, want := range map[string]string{
		"plan -np 4 -n 4 -np=4 -H a":         "plan --np 4 -n 4 --np=4 -H a",
		"plan -oversubscribe -np 4":          "plan --oversubscribe --np 4",
		"plan -np 4 -- prog -np 3":           "plan --np 4 -- prog -np 3",
		"plan -np 4 prog -np 3":              "plan --np 4 prog -np 3",
		"plan --hostfile -np -H -np -np 1":   "plan --hostfile -np -H -np --np 1",
		"plan --topology - -np 1":            "plan --topology - --np 1",
		"plan -n4 -np 1":                     "plan -n4 --np 1",
		"node drain n1 mlx5_0 --reason -np":  "node drain n1 mlx5_0 --reason -np",
		"--topology node.xml plan -np 2 --":  "--topology node.xml plan --np 2 --",
		"explain -rank 1 -unknown-flag -n 1": "explain --rank 1 -unknown-flag -n 1",
	} {
		if got := strings.Join(withOwnFlags(newRootCommand(), strings.Fields(given)), " "); got != want {
			t.Errorf("%q became %q, want %q", given, got, want)
		}
	}
}

func TestVersionNamesTheToolchain(t *testing.T) {
	var got struct{ Go string }
	if err := json.Unmarshal([]byte(output(t, "version", "--format", "json")), &got); err != nil || !strings.HasPrefix(got.Go, "go") {
		t.Fatalf("got %+v, %v", got, err)
	}
	if text := output(t, "--version"); text != output(t, "version") || !strings.Contains(text, got.Go) {
		t.Errorf("--version prints %q", text)
	}
}

func TestThePictureInTheDocsIsCurrent(t *testing.T) {
	got := output(t, "plan", "--topology", testenv.Example("four-socket-dual-rail.xml"),
		"-H", "n1", "-np", "4", "--map-by", "socket", "--bind-to", "core", "--format", "svg")
	path := filepath.Join(testenv.Root(), "docs", "four-socket-plan.svg")
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	saved, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(saved), got); diff != "" {
		t.Errorf("run 'go test ./internal/cli -run Picture -update' (-saved +current):\n%s", diff)
	}
}

func TestEveryFormatIsSoundOnRealMachines(t *testing.T) {
	files, _ := filepath.Glob(filepath.Join(testenv.Topologies(t), "real", "*.xml"))
	if len(files) == 0 {
		t.Fatal("no machines")
	}
	for _, file := range files {
		commands := []string{"show", "plan", "plan -np 1", "plan --bind-to none", "plan --map-by core", "explain"}
		if export, err := readExport(file, nil); err == nil && export.Node.IOUnknown {
			commands = commands[:1]
		}
		for _, command := range commands {
			args := append(strings.Fields(command), "--topology", file)
			if line := misfit(output(t, args...)); line != "" {
				t.Errorf("%v: too wide: %q", args, line)
			}
			if !json.Valid([]byte(output(t, append(args, "--format", "json")...))) {
				t.Errorf("%v: not JSON", args)
			}
			if command == "explain" {
				continue
			}
			if err := xml.Unmarshal([]byte(output(t, append(args, "--format", "svg")...)), new(struct{})); err != nil {
				t.Errorf("%v: not XML: %v", args, err)
			}
		}
	}
}

func BenchmarkCommandTree(b *testing.B) {
	for b.Loop() {
		Run(b.Context(), []string{"version"}, nil, io.Discard, io.Discard)
	}
}
