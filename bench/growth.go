package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/railyard-hpc/railyard/internal/testenv"
)

// growCluster times commands on a server of a usual cluster, beside one of ten times the hosts.
func (b *bench) growCluster() error {
	usual := max(2, b.jobHosts/10)
	works := []string{"`plan --server` of a GPU job on", "`explain` of its stored plan on", "`doctor --hosts` of", "`node diff` of"}
	runs := make([][]func() error, len(works))
	for _, hosts := range []int{10 * usual, usual} {
		own := *b
		own.dir = fmt.Sprintf("%s/growth%d", b.dir, hosts)
		if err := os.Mkdir(own.dir, 0o700); err != nil {
			return err
		}
		s, err := own.startServer()
		if err != nil {
			return err
		}
		defer s.stop()
		if err := b.registerGPUHosts(s, hosts); err != nil {
			return err
		}
		all := fmt.Sprintf("n[1-%d]", hosts)
		job := b.process(b.railyard, "plan", "--hosts", all, "--gpus-per-rank", "1", "--format", "json").with(s.flags()...)
		var plan struct{ ID string }
		if out, err := job.command().Output(); err != nil || json.Unmarshal(out, &plan) != nil {
			return errors.Join(fmt.Errorf("%.200s gave no plan", job.command()), err)
		}
		runs[0] = append(runs[0], job.run)
		for i, words := range [][]string{{"explain", "--plan", plan.ID, "--rank", "0"}, {"doctor", "--hosts", all}, {"node", "diff"}} {
			runs[i+1] = append(runs[i+1], b.process(b.railyard).with(words...).with(s.flags()...).run)
		}
	}
	for i, work := range works {
		took, err := medians(min(b.rounds, 9), runs[i]...)
		if err != nil {
			return err
		}
		b.compare(fmt.Sprintf("%s %s hosts", work, count(10*usual)), took[0], count(usual)+" hosts", took[1])
	}
	return nil
}

// registerGPUHosts gives every host addresses of its own, and every tenth a drain with a reason of its own.
func (b *bench) registerGPUHosts(s *server, hosts int) error {
	machine, err := readExport(testenv.Example("eight-rail-gpu.xml"))
	for i := 0; i < hosts && err == nil; i++ {
		name, ports := fmt.Sprint("n", i+1), machine.Node.Ports()
		if _, err = s.Register(b.ctx, name, withOwnAddresses(machine, i)); err == nil && i%10 == 0 {
			err = s.Drain(b.ctx, name, ports[i/10%len(ports)].Name(), fmt.Sprint("ticket ", i))
		}
	}
	return err
}
