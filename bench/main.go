// Bench times railyard beside what a user would run instead, and prints the table of docs/performance.md.
// Run it from the top of the repository: go run ./bench [PART...]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/railyard-hpc/railyard/internal/node/agent"
	"github.com/railyard-hpc/railyard/internal/testenv"
)

// part is some rows of the table that can be measured alone.
type part struct {
	name    string
	measure func(*bench) error
}

var parts = []part{
	{"node", (*bench).planOneNode},
	{"task", (*bench).startOneTask},
	{"job", (*bench).planLargeJob},
	{"cluster", (*bench).serveCluster},
	{"growth", (*bench).growCluster},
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
	rounds int
	rows   []string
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
	if err := b.build(); err != nil {
		return err
	}
	err = b.measure(chosen)
	fmt.Print(b.table())
	if err != nil || page == "" {
		return err
	}
	return update(page, b.table())
}

func (b *bench) build() error {
	if out, err := testenv.BuildCommand(b.dir+"/built/", "./cmd/...").CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	// railyard is copied as a package would install it: a file that the linker has just written starts more slowly.
	b.railyard, b.railyardd = b.dir+"/railyard", b.dir+"/built/railyardd"
	program, err := os.ReadFile(b.dir + "/built/railyard")
	if err != nil {
		return err
	}
	return os.WriteFile(b.railyard, program, 0o755)
}

// measure runs the chosen parts, or all. One that fails does not keep the others from running.
func (b *bench) measure(chosen []string) (failures error) {
	for _, name := range chosen {
		if !slices.ContainsFunc(parts, func(p part) bool { return p.name == name }) {
			return fmt.Errorf("there is no part %q; choose from node, task, job, cluster and growth", name)
		}
	}
	for _, p := range parts {
		if len(chosen) > 0 && !slices.Contains(chosen, p.name) {
			continue
		}
		if err := p.measure(b); err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", p.name, err))
		}
	}
	return failures
}
