package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/internal/testenv"
)

func TestMain(m *testing.M) {
	testscript.Main(ownFiles{m}, map[string]func(){"railyard": func() { os.Exit(Main()) }})
}

// ownFiles keeps the tests from this machine's files. The scripts' railyard, which is this program too, keeps its variables.
type ownFiles struct{ *testing.M }

func (m ownFiles) Run() int {
	testenv.UseOwnFiles()
	return m.M.Run()
}

// TestScripts runs testdata/script. $FOUR, $UNKNOWN and $GPU are the example machines, and $HOST is this host.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 filepath.Join("testdata", "script"),
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("FOUR", testenv.Example("four-socket-dual-rail.xml"))
			env.Setenv("UNKNOWN", testenv.Example("four-socket-unknown-locality.xml"))
			env.Setenv("GPU", testenv.Example("eight-rail-gpu.xml"))
			env.Setenv("HOST", thisHost())
			env.Setenv("ESC", "\x1b")
			env.Vars = append(env.Vars, testenv.OwnFiles()...)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits":    exits,
			"refused":  refused,
			"fits":     fits,
			"compact":  compact,
			"edit":     edit,
			"age":      age,
			"remember": remember,
			"serve":    func(ts *testscript.TestScript, _ bool, _ []string) { serve(ts, testenv.Railyardd(t)) },
		},
	})
}

// exits STATUS ARGS... runs railyard and checks its exit status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	err := ts.Exec("railyard", args[1:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}

// refused STATUS TEXT ARGS... is exits for a call that prints only one message, which holds the text.
func refused(ts *testscript.TestScript, _ bool, args []string) {
	exits(ts, false, append([]string{args[0]}, args[2:]...))
	message := ts.ReadFile("stderr")
	if ts.ReadFile("stdout") != "" || strings.Count(message, "\n") != 1 || !strings.HasPrefix(message, "railyard: ") || !strings.Contains(message, args[1]) {
		ts.Fatalf("want nothing but one message with %q", args[1])
	}
}

// fits checks that the last output is narrow enough and has no escapes.
func fits(ts *testscript.TestScript, _ bool, _ []string) {
	if line := misfit(ts.ReadFile("stdout")); line != "" {
		ts.Fatalf("does not fit a terminal: %q", line)
	}
}

func misfit(output string) string {
	for line := range strings.SplitSeq(output, "\n") {
		if utf8.RuneCountInString(line) > report.Width || strings.Contains(line, "\x1b") {
			return line
		}
	}
	return ""
}

// compact checks that the last output is JSON, and prints it on one line for patterns to match.
func compact(ts *testscript.TestScript, _ bool, _ []string) {
	line, err := json.Marshal(json.RawMessage(ts.ReadFile("stdout")))
	ts.Check(err)
	fmt.Fprintf(ts.Stdout(), "%s\n", line)
}

// edit FROM TO OLD NEW... copies a file, with every OLD replaced.
func edit(ts *testscript.TestScript, _ bool, args []string) {
	before := ts.ReadFile(args[0])
	after := strings.NewReplacer(args[2:]...).Replace(before)
	if after == before {
		ts.Fatalf("nothing to replace")
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), []byte(after), 0o644))
}

// age FILE DURATION makes a file that old.
func age(ts *testscript.TestScript, _ bool, args []string) {
	duration, err := time.ParseDuration(args[1])
	ts.Check(err)
	ts.Check(os.Chtimes(ts.MkAbs(args[0]), time.Time{}, time.Now().Add(-duration)))
}

// remember NAME PATTERN sets a variable to the pattern's group in the last output.
func remember(ts *testscript.TestScript, _ bool, args []string) {
	match := regexp.MustCompile(args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
	if match == nil {
		ts.Fatalf("no match")
	}
	ts.Setenv(args[0], match[1])
}

// serve starts a server for the rest of the script, and sets RAILYARD_SERVER.
func serve(ts *testscript.TestScript, railyardd string) {
	// The script's own folder may be too long a path for a socket.
	dir, err := os.MkdirTemp("", "railyard")
	ts.Check(err)
	ts.Defer(func() { _ = os.RemoveAll(dir) })
	socket := filepath.Join(dir, "socket")
	server := exec.Command(railyardd, "--listen", "unix://"+socket, "--data", dir, "--site", os.DevNull)
	ts.Check(server.Start())
	ts.Defer(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	ts.Setenv("RAILYARD_SERVER", "unix://"+socket)
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if conn, err := net.Dial("unix", socket); err == nil {
			ts.Check(conn.Close())
			return
		}
	}
	ts.Fatalf("the server does not listen")
}
