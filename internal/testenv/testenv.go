// Package testenv finds what tests need from outside the repository. When it is
// missing a test skips, except under CI=true, where it fails. It also holds the
// few helpers that the tests of many packages use.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Missing ends a test that lacks something from outside.
func Missing(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

// Program returns the path of a program on PATH. pkg is the package that has it.
func Program(t testing.TB, name, pkg string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name+" is not on PATH; install "+pkg)
	}
	return path
}

// Dir returns the folder that an environment variable names. what says what it should hold.
func Dir(t testing.TB, variable, what string) string {
	t.Helper()
	dir := os.Getenv(variable)
	if dir == "" {
		Missing(t, "set "+variable+" to "+what)
	}
	return dir
}

// Topologies returns the folder of real machines, with real/, truth/ and sysfs/ in it.
// They are other people's files, so they are not in the repository.
func Topologies(t testing.TB) string {
	t.Helper()
	return Dir(t, "RAILYARD_TEST_TOPOLOGIES", "a folder of real machines with real/, truth/ and sysfs/")
}

// Root returns the top of the repository.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Example returns the path of a sample machine, such as "four-socket-dual-rail.xml".
func Example(name string) string { return filepath.Join(Root(), "examples", name) }

// OwnFiles returns the NAME=value words that keep railyard from this machine's own site file, settings, jobs and certificate.
func OwnFiles() []string {
	return []string{"RAILYARD_SITE=" + os.DevNull, "RAILYARD_SETTINGS=" + os.DevNull, "RAILYARD_CERT=" + os.DevNull, "RAILYARD_STATE_DIR=/nonexistent"}
}

// UseOwnFiles puts OwnFiles in place of the user's RAILYARD_ variables, for this process and those that it starts.
func UseOwnFiles() {
	for _, word := range os.Environ() {
		if name, _, _ := strings.Cut(word, "="); strings.HasPrefix(name, "RAILYARD_") && !strings.HasPrefix(name, "RAILYARD_TEST_") {
			_ = os.Unsetenv(name) // it fails only for a malformed name
		}
	}
	for _, word := range OwnFiles() {
		name, value, _ := strings.Cut(word, "=")
		_ = os.Setenv(name, value)
	}
}

// Getenv returns a stand-in for os.Getenv that knows only the given NAME=value words. Of two for one name, the later wins.
func Getenv(words ...string) func(string) string {
	values := map[string]string{}
	for _, word := range words {
		name, value, _ := strings.Cut(word, "=")
		values[name] = value
	}
	return func(name string) string { return values[name] }
}
