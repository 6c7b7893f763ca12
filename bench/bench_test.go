//go:build linux

package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/internal/testenv"
)

func TestEveryPartGivesItsRows(t *testing.T) {
	testenv.Program(t, "hwloc-calc", "hwloc")
	b := &bench{
		ctx: t.Context(), dir: t.TempDir(), topologies: testenv.Example(""), railyard: testenv.Railyard(t), railyardd: testenv.Railyardd(t),
		jobHosts: 2, heartbeat: 500 * time.Millisecond, rounds: 1,
	}
	if b.process("mpirun", "--version").expect(`\) 4\.1\.`) != nil {
		testenv.Missing(t, "the mpirun of Open MPI 4.1")
	}
	b.measure(nil)
	testenv.Must(t, b.failures)
	if len(b.rows) != 15 || !strings.Contains(b.table(), "| 20 agents boot together") {
		t.Errorf("got\n%s", b.table())
	}
}

func TestUpdateKeepsTheRestOfThePage(t *testing.T) {
	page := filepath.Join(t.TempDir(), "page.md")
	around := func(tables string) string { return "a\n<!-- bench: begin -->\n" + tables + "<!-- bench: end -->\nz\n" }
	testenv.Must(t, errors.Join(os.WriteFile(page, []byte(around("old\n")), 0o644), update(page, "new\n")))
	if text, _ := os.ReadFile(page); string(text) != around("new\n\n") {
		t.Errorf("got %q", text)
	}
}
