package main

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"
)

// add adds a row with nothing beside it.
func (b *bench) add(work, figure string) {
	b.rows = append(b.rows, fmt.Sprintf("| %s | %s | | |\n", work, figure))
}

func (b *bench) compare(work string, ours time.Duration, other string, theirs time.Duration) {
	b.rows = append(b.rows, fmt.Sprintf("| %s | %s | %s | %s |\n", work, duration(ours), other, duration(theirs)))
}

func duration(d time.Duration) string {
	if d >= 999*time.Millisecond {
		return fmt.Sprintf("%.3g s", d.Seconds())
	}
	return fmt.Sprintf("%.3g ms", 1e3*d.Seconds())
}

// count writes 48000 as 48,000.
func count(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", count(n/1000), n%1000)
}

func (b *bench) table() string {
	return fmt.Sprintf("Measured on %d CPUs (%s), built with %s.\n\n| work | railyard | beside | its time |\n|---|---|---|---|\n%s",
		runtime.NumCPU(), cmp.Or(procField("/proc/cpuinfo", "model name"), "model unknown"), runtime.Version(), strings.Join(b.rows, ""))
}

// procField returns the value of the first "name: value" line of a file, or "".
func procField(path, name string) string {
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// update replaces the table in a page of the manual.
func update(page, table string) error {
	const begin, end = "<!-- bench: begin -->\n", "<!-- bench: end -->\n"
	text, err := os.ReadFile(page)
	if err != nil {
		return err
	}
	before, rest, _ := strings.Cut(string(text), begin)
	_, after, found := strings.Cut(rest, end)
	if !found {
		return fmt.Errorf("%s needs the lines %q and %q", page, begin, end)
	}
	return os.WriteFile(page, []byte(before+begin+table+"\n"+end+after), 0o644)
}
