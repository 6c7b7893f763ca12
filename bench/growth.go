package main

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/railyard-hpc/railyard/internal/testenv"
)

// growCluster times commands on a server of a usual cluster, beside one of ten times the hosts.
func (b *bench) growCluster() {
	usual, machine := max(2, b.jobHosts/10), b.readExport(testenv.Example("eight-rail-gpu.xml"))
	works := []string{"`plan --server` of a GPU job on", "`explain` of its stored plan on", "`doctor --hosts` of", "`node diff` of"}
	runs := make([][]func(), len(works))
	for _, hosts := range []int{10 * usual, usual} {
		s := b.startServer()
		defer s.stop()
		b.register(s, machine, hosts)
		// Every tenth host has a drain with a reason of its own.
		for i, ports := 0, machine.Node.Ports(); i < hosts; i += 10 {
			b.must(s.Drain(b.ctx, hostName(i), ports[i/10%len(ports)].Name(), fmt.Sprint("ticket ", i)))
		}
		all := fmt.Sprintf("n[1-%d]", hosts)
		job := b.process(b.railyard, "plan", "--hosts", all, "--gpus-per-rank", "1", "--format", "json").with(s.flags()...)
		var plan struct{ ID string }
		out, err := job.command().Output()
		b.must(cmp.Or(err, json.Unmarshal(out, &plan)))
		runs[0] = append(runs[0], job.run)
		for i, words := range [][]string{{"explain", "--plan", plan.ID, "--rank", "0"}, {"doctor", "--hosts", all}, {"node", "diff"}} {
			runs[i+1] = append(runs[i+1], b.process(b.railyard).with(words...).with(s.flags()...).run)
		}
	}
	for i, work := range works {
		took := medians(min(b.rounds, 9), runs[i]...)
		b.compare(fmt.Sprintf("%s %s hosts", work, count(10*usual)), took[0], count(usual)+" hosts", took[1])
	}
}
