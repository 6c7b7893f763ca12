package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/railyard-hpc/railyard/client"
)

// stormJob is planned again and again while the agents register.
const stormJob = job(64)

// storm has every agent of a cluster register at once: at the store alone, which is what a bare
// commit is like; over shared connections, which adds gRPC; and as real agents do, which adds TLS handshakes.
func (r *rig) storm() error {
	commits, err := r.stormAtStore()
	if err != nil {
		return err
	}
	for _, connections := range []int{min(r.agents, 16), r.agents} {
		if err := r.stormOf(crowd{r.agents, connections, r.agents}, commits); err != nil {
			return err
		}
	}
	return nil
}

func (r *rig) stormOf(c crowd, commits time.Duration) error {
	oneByOne, err := r.oneByOne(c)
	if err != nil {
		return err
	}
	s, tcp, err := r.startStormServer()
	if err != nil {
		return err
	}
	defer s.stop()
	planners := r.planners(s, tcp)
	calm, cancel := context.WithTimeout(r.ctx, 2*r.patience)
	defer cancel()
	idle, err := timeUntil(calm.Done(), planners)
	if err != nil {
		return err
	}
	took, busy, err := r.registerAll(tcp, c, planners)
	if err != nil {
		return err
	}
	peak := peakMemoryOf(s.cmd.Process)
	if nodes, err := s.Nodes(r.ctx); len(nodes) != r.agents+int(stormJob) {
		return errors.Join(fmt.Errorf("the server has only %d nodes", len(nodes)), err)
	}
	r.faster(fmt.Sprintf("the agents call over %s TLS connections", count(c.connections)), bareCommits, pair{took, commits}, 10)
	r.faster("the same", "the same calls one at a time, so with a commit each", pair{took, oneByOne}, 10)
	r.memory("the server's peak memory", peak, 200)
	for i, work := range []string{fmt.Sprintf("a plan for %d hosts meanwhile, 99th percentile", stormJob), "that plan on a new TLS connection"} {
		r.within(work, "the same when idle", pair{percentile(busy[i], 99), percentile(idle[i], 99)}, 5)
	}
	return nil
}

// startStormServer returns a server that listens on TCP too, and knows the hosts of stormJob.
func (r *rig) startStormServer() (*server, loopback, error) {
	tcp, err := r.newLoopback()
	if err != nil {
		return nil, tcp, err
	}
	s, err := r.startServer(tcp.serverFlags()...)
	if err != nil {
		return nil, tcp, err
	}
	if err = r.register(s, stormJob); err != nil {
		s.stop()
	}
	return s, tcp, err
}

// planners plan stormJob on a connection that is open, and on a new one as the command does from another host.
func (r *rig) planners(s *server, tcp loopback) []side {
	request := stormJob.request()
	return []side{
		func() error { return errorOf(s.Plan(r.ctx, request)) },
		func() error {
			c, err := client.Dial(tcp.address, client.DialOptions{CA: tcp.ca, Cert: tcp.clientCert})
			if err != nil {
				return err
			}
			defer c.Close()
			return errorOf(c.Plan(r.ctx, request))
		},
	}
}

// oneByOne returns how long the crowd would take if no commit were shared, from a sample on a server of its own.
func (r *rig) oneByOne(c crowd) (time.Duration, error) {
	const fraction = 10
	s, tcp, err := r.startStormServer()
	if err != nil {
		return 0, err
	}
	defer s.stop()
	sample := c.agents / fraction
	took, _, err := r.registerAll(tcp, crowd{sample, min(sample, c.connections), 1}, r.planners(s, tcp))
	return fraction * took, err
}

// timeUntil times each side again and again, and at least once. None waits for another.
func timeUntil(stop <-chan struct{}, sides []side) ([][]time.Duration, error) {
	const pause = 10 * time.Millisecond
	times := make([][]time.Duration, len(sides))
	var group errgroup.Group
	for i, s := range sides {
		group.Go(func() error {
			for {
				took, err := timed(s)
				if times[i] = append(times[i], took); err != nil {
					return err
				}
				select {
				case <-stop:
					return nil
				case <-time.After(pause):
				}
			}
		})
	}
	err := group.Wait()
	return times, err
}

// registerAll returns how long the agents took, and the times of the plans that were made meanwhile.
// The agents stand for other machines, so they have a process of their own, which yields the CPUs.
func (r *rig) registerAll(tcp loopback, c crowd, planners []side) (took time.Duration, plans [][]time.Duration, err error) {
	self, err := os.Executable()
	if err != nil {
		return 0, nil, err
	}
	agents := r.process("nice", "-n", "19", self)
	agents.env = []string{fmt.Sprintf(agentsVariable+"="+agentsFormat, c.agents, c.connections, c.atOnce, tcp.address, tcp.ca, tcp.clientCert)}
	cmd := agents.command()
	cmd.Stderr = os.Stderr
	pipe, err := cmd.StdoutPipe()
	if err != nil {
		return 0, nil, err
	}
	if err := cmd.Start(); err != nil {
		return 0, nil, err
	}
	signals, done := bufio.NewScanner(pipe), make(chan struct{})
	signals.Scan()
	go func() {
		defer close(done)
		start := time.Now()
		signals.Scan()
		took = time.Since(start)
	}()
	plans, err = timeUntil(done, planners)
	<-done
	return took, plans, errors.Join(err, cmd.Wait())
}
