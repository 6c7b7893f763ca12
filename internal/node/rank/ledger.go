package rank

import (
	"fmt"
	"hash/fnv"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/railyard-hpc/railyard/placement/cpuset"
)

const (
	// abandonedAfter is when a ledger counts as left by a job some of whose tasks never came.
	abandonedAfter = 10 * time.Minute
	maxLedger      = 16 << 20
)

// MeetingPlace returns a folder that belongs to this node alone, as $TMPDIR need not.
func MeetingPlace() string {
	if _, err := os.Stat("/dev/shm"); err == nil {
		return "/dev/shm"
	}
	return os.TempDir()
}

// claim is a task's binding and what it took, numbered as by Choice.uses.
type claim struct {
	local      int
	cpus, uses cpuset.Set
}

// ledger is the locked file in which one job's tasks on a node record their
// claims, a line each. The last to arrive removes it. It only improves a
// choice, so its failures are not reported.
type ledger struct{ file *os.File }

func ledgerPrefix() string { return "railyard-" + strconv.Itoa(os.Getuid()) + "-" }

func ledgerPath(dir, job string) string {
	hash := fnv.New64a()
	hash.Write([]byte(job))
	return filepath.Join(dir, fmt.Sprintf("%s%016x.ledger", ledgerPrefix(), hash.Sum64()))
}

// openLedger trusts only a plain file of this user's that nobody else can write, since anyone can write to dir.
func openLedger(dir, job string) (ledger, bool) {
	file, err := os.OpenFile(ledgerPath(dir, job), os.O_RDWR|os.O_CREATE|os.O_APPEND|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return ledger{}, false
	}
	if _, ok := statOwn(file); !ok {
		file.Close()
		return ledger{}, false
	}
	if !Lock(file) {
		return ledger{}, false
	}
	info, ok := statOwn(file)
	switch {
	case !ok:
		file.Close()
	case info.Size() == 0:
		sweep(dir)
	case time.Since(info.ModTime()) > abandonedAfter:
		_ = file.Truncate(0) // an old job had the same name
	}
	return ledger{file}, ok
}

func statOwn(file *os.File) (os.FileInfo, bool) {
	info, err := file.Stat()
	if err != nil {
		return nil, false
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	return info, ok && info.Mode()&^0o600 == 0 && int(stat.Uid) == os.Getuid() && stat.Nlink == 1
}

// sweep removes the user's abandoned ledgers.
func sweep(dir string) {
	paths, _ := filepath.Glob(filepath.Join(dir, ledgerPrefix()+"*.ledger"))
	for _, path := range paths {
		if info, err := os.Lstat(path); err == nil && time.Since(info.ModTime()) > abandonedAfter {
			os.Remove(path)
		}
	}
}

func (l ledger) claims() []claim {
	text, _ := io.ReadAll(io.LimitReader(l.file, maxLedger))
	return parseClaims(string(text))
}

// parseClaims returns the last claim of each task, and skips lines that a full disk cut short.
func parseClaims(text string) []claim {
	var claims []claim
	seen := map[int]bool{}
	for _, line := range slices.Backward(slices.Collect(strings.Lines(text))) {
		fields := strings.Fields(line)
		if len(fields) != 3 || !strings.HasSuffix(line, "\n") {
			continue
		}
		local, errLocal := strconv.Atoi(fields[0])
		cpus, errCPUs := cpuset.Parse(fields[1])
		uses, errUses := cpuset.Parse(fields[2])
		if errLocal == nil && errCPUs == nil && errUses == nil && local >= 0 && !seen[local] {
			seen[local] = true
			claims = append(claims, claim{local: local, cpus: cpus, uses: uses})
		}
	}
	return claims
}

func (l ledger) add(c claim) { fmt.Fprintln(l.file, c.local, c.cpus, c.uses) }
func (l ledger) remove()     { os.Remove(l.file.Name()) }
func (l ledger) close()      { l.file.Close() }
