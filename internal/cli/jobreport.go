package cli

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/internal/node/slurm"
	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/render/report"
)

// writeJobs gives a row to the hosts of a job that are alike.
func writeJobs(page *report.Page, jobs []slurm.Job) {
	if len(jobs) == 0 {
		page.Textf("No job holds a lease.")
		return
	}
	table := report.Table{Header: []string{"JOB", "USER", "HOSTS", "LEASE", "GRANTED", "PORTS"}}
	for _, job := range jobs {
		type look struct{ state, ports string }
		var hostsOf lists.Groups[look, string]
		for _, host := range job.Hosts {
			hostsOf.Add(look{string(host.State), strings.Join(host.Ports, ", ")}, host.Name)
		}
		for look, hosts := range hostsOf.All() {
			table.Rows = append(table.Rows, []report.Cell{
				{Text: strconv.FormatUint(uint64(job.ID), 10)}, {Text: job.User}, {Text: report.Hosts(hosts)}, {Text: look.state},
				{Text: report.Age(job.Hosts[0].GrantedAt, time.Now())}, {Text: cmp.Or(look.ports, "any")},
			})
		}
	}
	page.Table(table)
}

// jobRecord is all that the hooks recorded of one job.
type jobRecord struct {
	slurm.Job
	// Steps is nil when the caller may not see them.
	Steps []slurm.Tasks `json:"steps"`
}

func recordOf(leases []registry.Lease) jobRecord {
	return jobRecord{slurm.Summarize(leases)[0], slurm.Steps(leases)}
}

func (s jobRecord) write(page *report.Page) {
	writeJobs(page, []slurm.Job{s.Job})
	page.Gap()
	var hostsOf lists.Groups[string, string]
	for _, host := range s.Hosts {
		if host.Note != "" {
			hostsOf.Add(host.Note, host.Name)
		}
	}
	for note, hosts := range hostsOf.All() {
		page.Paragraph(report.Caution, "", report.Hosts(hosts)+": "+note)
	}
	if s.Steps != nil && len(s.Steps) == 0 {
		page.Textf("No task has been reported. If one has run, check that railyard is Slurm's TaskProlog.")
	}
	for _, tasks := range s.Steps {
		page.Paragraph(report.Strong, "", fmt.Sprintf("step %s, ranks %s on %s: %s", tasks.Step, tasks.Ranks, report.Hosts(tasks.Hosts), tasks.Outcome))
		page.Paragraph(report.Plain, "  ", tasks.Detail)
	}
}
