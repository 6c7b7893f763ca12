package main

import (
	"fmt"
	"strings"

	"github.com/railyard-hpc/railyard/internal/testenv"
)

const ranksPerHost = 48

// jobExport is the machine of every host in the large job and the cluster.
func jobExport() string { return testenv.Example("four-socket-dual-rail.xml") }

// plan plans a job with a rank on each core of the hosts n1, n2 and so on.
func (b *bench) plan(hosts int, flags ...string) process {
	return b.process(b.railyard, "plan", "--hosts", fmt.Sprintf("n[1-%d]", hosts), "--map-by", "ppr:12:socket", "--bind-to", "core").with(flags...)
}

func describeJob(hosts int) string {
	return fmt.Sprintf("%s hosts and %s ranks", count(hosts), count(hosts*ranksPerHost))
}

// planLargeJob sets a plan beside Open MPI's simulator, which maps the ranks but neither binds nor starts them.
func (b *bench) planLargeJob() {
	b.must(b.process("mpirun", "--version").expect(`\) 4\.1\.`))
	// Without if_base_do_not_resolve it would ask DNS about the made-up hosts.
	mapper := b.process("mpirun", "--mca", "ras_simulator_topo_files", jobExport()).with(strings.Fields(fmt.Sprintf(
		`--allow-run-as-root --do-not-launch --do-not-resolve --mca if_base_do_not_resolve 1 --mca oob_tcp_if_include lo
		--mca odls_base_sigkill_timeout 0 --mca ras simulator --mca ras_simulator_num_nodes %d --mca ras_simulator_slots %d
		--map-by ppr:12:socket --bind-to none true`, b.jobHosts, ranksPerHost))...)
	b.must(mapper.expect(fmt.Sprintf("Process rank: %d ", b.jobHosts*ranksPerHost-1)))
	took := medians(min(b.rounds, 9), b.plan(b.jobHosts, "--topology", jobExport(), "--format", "json").run, mapper.run)
	b.compare("`plan` of "+describeJob(b.jobHosts), took[0], "Open MPI 4.1 only mapping them", took[1])
}
