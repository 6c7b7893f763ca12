package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/railyard-hpc/railyard/client"
	"github.com/railyard-hpc/railyard/internal/node/agent"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// bootTime is how long the agents get before the benchmark gives up.
const bootTime = 3 * time.Minute

// serveCluster boots a cluster's agents together while jobs are planned, and then times a prolog's question and a plan of all hosts.
func (b *bench) serveCluster() {
	hosts, smallJob := 10*b.jobHosts, min(64, b.jobHosts)
	machine, s := b.readExport(jobExport()), b.startServer()
	defer s.stop()
	// The small job's hosts must be known before their agents report.
	b.register(s, machine, smallJob)

	ctx, shutDown := context.WithTimeout(b.ctx, bootTime)
	var agents sync.WaitGroup
	defer agents.Wait()
	defer shutDown()
	var reported atomic.Int32
	start := time.Now()
	for i := range hosts {
		c, err := client.Dial(s.address, client.DialOptions{CA: s.proof.CA, Cert: s.proof.Cert, Background: true})
		b.must(err)
		agents.Go(func() { b.runAgent(ctx, c, hostName(i), withOwnAddresses(machine, i), &reported) })
	}
	var slowest time.Duration
	for booted := false; !booted; time.Sleep(50 * time.Millisecond) {
		if ctx.Err() != nil {
			b.Fatal(fmt.Sprintf("only %d of %d agents have reported: %v", reported.Load(), hosts, ctx.Err()))
		}
		slowest = max(slowest, timed(func() { b.must(b.plan(smallJob, s.flags()...).expect("mlx4_0")) }))
		booted = int(reported.Load()) == hosts && allFresh(ctx, s)
	}
	b.add(count(hosts)+" agents boot together, until all are fresh", duration(time.Since(start)))
	b.add(fmt.Sprintf("the slowest `plan` of %d hosts meanwhile", smallJob), duration(slowest))
	b.add("the server's peak memory", peakMemory(s.cmd.Process.Pid))
	b.timeBootedCluster(s, hosts)
}

func (b *bench) timeBootedCluster(s *server, hosts int) {
	reach := func(hosts int) func() {
		return func() {
			_, err := s.Reach(b.ctx, fmt.Sprintf("n[1-%d]", hosts))
			b.must(err)
		}
	}
	first := timed(reach(hosts / 2))
	took := medians(b.rounds, reach(hosts/2), reach(2), b.plan(hosts, "--format", "json").with(s.flags()...).run)
	b.add(fmt.Sprintf("`GetReach` for the first prolog of a job of %s hosts", count(hosts/2)), duration(first))
	b.compare("for each of its other prologs", took[0], "a job of 2 hosts", took[1])
	b.add("`plan --server` of "+describeJob(hosts), duration(took[2]))
}

func hostName(i int) string { return fmt.Sprint("n", i+1) }

func (b *bench) register(s *server, machine *topology.Machine, hosts int) {
	for i := range hosts {
		_, err := s.Register(b.ctx, hostName(i), withOwnAddresses(machine, i))
		b.must(err)
	}
}

// withOwnAddresses makes the machine into the cluster's host number i.
func withOwnAddresses(machine *topology.Machine, i int) *topology.Machine {
	own := *machine
	own.Addresses = slices.Clone(machine.Addresses)
	for p := range own.Addresses {
		own.Addresses[p].LID, own.Addresses[p].GUID = uint32(1+i*len(own.Addresses)+p), fmt.Sprintf("0002:c903:%04x:%04x", i, p)
	}
	return &own
}

// runAgent makes the calls of 'railyard agent', at its times. It reads no sysfs, which would cost only the node.
func (b *bench) runAgent(ctx context.Context, c client.Client, name string, machine *topology.Machine, reported *atomic.Int32) {
	defer c.Close()
	for wait, first := agent.RandomStartDelay(b.heartbeat, true), true; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		if c.Report(ctx, name, machine, b.heartbeat) != nil || first && c.ReportLeases(ctx, name, nil) != nil {
			wait = time.Second
			continue
		}
		if first {
			reported.Add(1)
		}
		wait, first = b.heartbeat, false
	}
}

func allFresh(ctx context.Context, s *server) bool {
	nodes, err := s.Nodes(ctx)
	return err == nil && !slices.ContainsFunc(nodes, func(node client.Node) bool { return node.Stale || node.Heartbeat == 0 })
}

func peakMemory(pid int) string {
	kibibytes, err := strconv.Atoi(strings.TrimSuffix(procField(fmt.Sprintf("/proc/%d/status", pid), "VmHWM"), " kB"))
	if err != nil {
		return "unknown"
	}
	return fmt.Sprintf("%d MiB", kibibytes>>10)
}
