// Bench times railyard beside what a user would run instead, and prints the table of docs/performance.md.
// Run it from the top of the repository: go run ./bench [PART...]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/railyard-hpc/railyard/internal/node/agent"
	"github.com/railyard-hpc/railyard/internal/testenv"
)

// parts holds the rows of the table that can be measured alone.
var parts = map[string]func(*bench){
	"node":    (*bench).planOneNode,
	"task":    (*bench).startOneTask,
	"job":     (*bench).planLargeJob,
	"cluster": (*bench).serveCluster,
	"growth":  (*bench).growCluster,
}

// bench is one run: the programs, a scratch folder, how much work to do, and the table so far.
type bench struct {
	ctx                 context.Context
	dir, topologies     string
	railyard, railyardd string
	// The large job has jobHosts, and the cluster ten times as many.
	jobHosts  int
	heartbeat time.Duration
	// rounds is how often each command is timed.
	rounds   int
	rows     []string
	failures error
}

func main() {
	topologies := flag.String("topologies", "examples", "plan one node on each export in this `DIR`")
	page := flag.String("update", "", "put the table between the markers in this Markdown `FILE`")
	flag.Parse()
	if err := run(*topologies, *page, flag.Args()); err != nil {
		log.Fatal(err)
	}
}

func run(topologies, page string, chosen []string) error {
	if page != "" && len(chosen) > 0 {
		return errors.New("-update replaces the whole table, so it takes no parts")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "railyard-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	b := &bench{ctx: ctx, dir: dir, topologies: topologies, jobHosts: 1000, heartbeat: agent.DefaultHeartbeat, rounds: 51}
	if b.try((*bench).build); b.failures == nil {
		b.measure(chosen)
	}
	fmt.Print(b.table())
	if b.failures != nil || page == "" {
		return b.failures
	}
	return update(page, b.table())
}

func (b *bench) build() {
	if out, err := testenv.BuildCommand(b.dir+"/built/", "./cmd/...").CombinedOutput(); err != nil {
		b.Fatal(err, "\n", string(out))
	}
	// railyard is copied as a package would install it: a file that the linker has just written starts more slowly.
	b.railyard, b.railyardd = b.dir+"/railyard", b.dir+"/built/railyardd"
	b.process("cp", b.dir+"/built/railyard", b.railyard).run()
}

// measure runs the chosen parts, or all.
func (b *bench) measure(chosen []string) {
	if len(chosen) == 0 {
		chosen = []string{"node", "task", "job", "cluster", "growth"}
	}
	for _, name := range chosen {
		if parts[name] == nil {
			b.failures = errors.Join(b.failures, fmt.Errorf("there is no part %q; choose from %s", name, slices.Sorted(maps.Keys(parts))))
		} else {
			b.try(parts[name])
		}
	}
}

// try runs a part as go test runs a test: in a goroutine of its own, which Fatal ends. The other parts still run.
func (b *bench) try(part func(*bench)) {
	var running sync.WaitGroup
	running.Go(func() { part(b) })
	running.Wait()
}

func (b *bench) Fatal(cause ...any) {
	b.failures = errors.Join(b.failures, errors.New(fmt.Sprint(cause...)))
	runtime.Goexit()
}

func (b *bench) must(err error) {
	if err != nil {
		b.Fatal(err)
	}
}

// TempDir and Helper let the bench stand in for a test in sysfstest.
func (b *bench) TempDir() string {
	dir, err := os.MkdirTemp(b.dir, "")
	b.must(err)
	return dir
}

func (*bench) Helper() {}
