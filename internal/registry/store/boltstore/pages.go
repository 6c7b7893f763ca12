package boltstore

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/railyard-hpc/railyard/placement/fault"
)

// checkVariable makes a program check the pages of the file that it names, and exit.
const checkVariable = "RAILYARD_CHECK_PAGES"

// The child must not reach main, which may be any program's or a test's.
func init() {
	if path := os.Getenv(checkVariable); path != "" {
		if err := checkPagesHere(path); err != nil {
			fmt.Print(err)
			syscall.Exit(1)
		}
		syscall.Exit(0)
	}
}

// checkPages runs bbolt's own check in a child process. bbolt trusts its pages, so a damaged
// one can make it fault on a goroutine where nothing can recover, or loop until memory ends.
func checkPages(path string) error {
	self, err := os.Executable()
	if err == nil {
		child := exec.Command(self)
		child.Env = []string{checkVariable + "=" + path}
		var problem []byte
		if problem, err = child.Output(); err == nil {
			return nil
		}
		// A signal comes from outside: a Go program that crashes exits with 2.
		if child.ProcessState != nil && child.ProcessState.Exited() {
			return fmt.Errorf("%.200s", cmp.Or(strings.TrimSpace(string(problem)), "bbolt cannot follow its pages"))
		}
	}
	return fault.Unavailable.Errorf("cannot run the check of %s: %w; try again", path, err)
}

func checkPagesHere(path string) error {
	db, err := bolt.Open(path, 0, &bolt.Options{ReadOnly: true, Timeout: lockWait})
	if err != nil {
		return err
	}
	tx, err := db.Begin(false)
	if err != nil {
		return err
	}
	debug.SetMaxStack(16 << 20)
	go exitWhenHeapPasses(64<<20 + tx.Size())
	if err := <-tx.Check(); err != nil {
		return err
	}
	// Check passes over the small buckets that have no page of their own.
	return tx.ForEach(func(_ []byte, entries *bolt.Bucket) error {
		if entries == nil {
			return errors.New("it has a value in place of a bucket")
		}
		return entries.ForEach(func(_, _ []byte) error { return nil })
	})
}

func exitWhenHeapPasses(limit int64) {
	var stats runtime.MemStats
	for range time.Tick(10 * time.Millisecond) {
		if runtime.ReadMemStats(&stats); int64(stats.HeapAlloc) > limit {
			syscall.Exit(1)
		}
	}
}
