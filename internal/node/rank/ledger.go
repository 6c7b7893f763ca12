package rank

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

const (
	// abandonedAfter is when a ledger counts as left by a job some of whose tasks never came.
	abandonedAfter = 10 * time.Minute
	maxLedger      = 16 << 20
)

// LedgerDir returns a folder that no other node sees. $TMPDIR may be on a shared disk.
func LedgerDir() string {
	if _, err := os.Stat("/dev/shm"); err == nil {
		return "/dev/shm"
	}
	return os.TempDir()
}

// taken is a line of a ledger: what one rank got.
type taken struct {
	Local int
	Load  Load
	// GPUs holds the numbers of the GPUs that railyard picked for it.
	GPUs []int
}

// ledger is the locked file in which a job's ranks on one node note what they took,
// when they do not know each other's bindings. The last to arrive removes it.
// It only improves the balance, so its failures are not reported.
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

// read returns the last line of each rank. It skips a line that a full disk cut short.
func (l ledger) read() map[int]taken {
	data, _ := io.ReadAll(io.LimitReader(l.file, maxLedger))
	byRank := map[int]taken{}
	for line := range bytes.Lines(data) {
		var t taken
		if json.Unmarshal(line, &t) == nil {
			byRank[t.Local] = t
		}
	}
	return byRank
}

func (l ledger) add(t taken) { _ = json.NewEncoder(l.file).Encode(t) }
func (l ledger) remove()     { os.Remove(l.file.Name()) }
func (l ledger) close()      { l.file.Close() }
