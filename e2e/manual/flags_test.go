//go:build linux

package manual

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/internal/cli"
	"github.com/railyard-hpc/railyard/internal/cli/daemon"
	"github.com/railyard-hpc/railyard/internal/testenv"
)

func TestCommandsThatAreNotRunWouldBeAccepted(t *testing.T) {
	tests := testNames(t)
	for _, p := range readPages(t) {
		for _, b := range p.blocks {
			if b.notRun == "" {
				continue
			}
			for _, name := range regexp.MustCompile(`\bTest[A-Z]\w*`).FindAllString(b.notRun, -1) {
				if !slices.Contains(tests, name) {
					t.Errorf("%s:%d: there is no %s", p.path, b.line, name)
				}
			}
			s, err := parseScript(b.text)
			if err != nil {
				t.Errorf("%s:%d: %v", p.path, b.line, err)
			}
			for _, call := range s.calls {
				if err := checkCall(call, tests); err != nil {
					t.Errorf("%s:%d: %q: %v", p.path, b.line, call, err)
				}
			}
		}
	}
}

// In a sentence a command has placeholders for values, so only names are checked.
func TestCommandsInSentencesExist(t *testing.T) {
	for _, p := range readPages(t) {
		for _, span := range p.spans {
			if err := checkNames(strings.Fields(span)); err != nil {
				t.Errorf("%s: `%s`: %v", p.path, span, err)
			}
		}
	}
}

// find returns the command of ours that a call starts, if any, and the words after its name.
func find(call []string) (*cobra.Command, []string, error) {
	if at := slices.Index(call, "railyard"); at > 0 && (call[0] == "mpirun" || call[0] == "srun") {
		call = call[at:]
	}
	if len(call) > 1 && call[0] == "echo" {
		if flags, ok := strings.CutPrefix(call[1], "RAILYARDD_FLAGS="); ok {
			call = strings.Fields("railyardd " + flags)
		}
	}
	var root *cobra.Command
	switch call[0] {
	case "railyard":
		root = cli.Command()
	case "railyardd":
		root = daemon.Command()
	default:
		return nil, nil, nil
	}
	args := slices.Clone(call[1:])
	if at := slices.Index(args, "-np"); at >= 0 {
		args[at] = "--np"
	}
	cmd, args, err := root.Find(args)
	if err == nil && cmd.HasSubCommands() && len(args) > 0 && regexp.MustCompile(`^[a-z]`).MatchString(args[0]) {
		err = fmt.Errorf("%s has no command %s", cmd.CommandPath(), args[0])
	}
	cmd.InitDefaultHelpFlag()
	return cmd, args, err
}

func checkNames(call []string) error {
	if len(call) == 0 {
		return nil
	}
	cmd, args, err := find(call)
	if cmd == nil || err != nil {
		return err
	}
	for _, arg := range args {
		if arg == "--" {
			break
		}
		if name, ok := strings.CutPrefix(arg, "--"); ok && cmd.Flag(name) == nil {
			return fmt.Errorf("%s has no flag %s", cmd.CommandPath(), arg)
		}
	}
	return nil
}

func checkCall(call, tests []string) error {
	if call[0] == "go" {
		return checkGo(call, tests)
	}
	cmd, args, err := find(call)
	if cmd == nil || err != nil {
		return err
	}
	if err := cmd.ParseFlags(args); err != nil {
		return err
	}
	return cmd.ValidateArgs(cmd.Flags().Args())
}

// checkGo wants the packages and the tests that a go command names to exist.
func checkGo(call, tests []string) error {
	for i, word := range call {
		if strings.HasPrefix(word, "./") {
			if _, err := os.Stat(filepath.Join(testenv.Root(), strings.TrimSuffix(word, "..."))); err != nil {
				return err
			}
		}
		if i > 0 && (call[i-1] == "-run" || call[i-1] == "-fuzz") && word != "^$" &&
			!slices.ContainsFunc(tests, regexp.MustCompile(word).MatchString) {
			return fmt.Errorf("no test matches %s", word)
		}
	}
	return nil
}

func testNames(t *testing.T) (names []string) {
	declaration := regexp.MustCompile(`(?m)^func ((?:Test|Fuzz)\w+)\(`)
	err := filepath.WalkDir(testenv.Root(), func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, "_test.go") {
			for _, match := range declaration.FindAllSubmatch(read(t, path), -1) {
				names = append(names, string(match[1]))
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return names
}

func TestWrongCommandsAreFound(t *testing.T) {
	for line, right := range map[string]bool{
		"railyard plan -np 4 --policy local -- ./a.out --its-own": true,
		"module load railyard":            true,
		"go test ./e2e -run Some":         true,
		"railyard plan --policy farthest": false,
		"railyard node lsit":              false,
		"railyard node drain n1":          false,
		"srun railyard exec --hosts n1":   false,
		"railyardd certs --folder ca":     false,
		"echo RAILYARDD_FLAGS=--port":     false,
		"go test ./absent/...":            false,
		"go test ./e2e -run Other":        false,
	} {
		if err := checkCall(strings.Fields(line), []string{"TestSome"}); (err == nil) != right {
			t.Errorf("%s: got %v", line, err)
		}
	}
	if err := checkNames(strings.Fields("railyard explain --rank R --card C")); err == nil {
		t.Error("an unknown flag passed")
	}
}
