package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/internal/node/rank"
	"github.com/railyard-hpc/railyard/internal/node/slurm"
	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/internal/text/phrase"
	"github.com/railyard-hpc/railyard/placement/cluster"
)

// jobList is what 'job list' prints. It has a summary with --since.
type jobList struct {
	Jobs    []slurm.Job `json:"jobs"`
	Summary *jobSummary `json:"summary,omitempty"`
}

type jobSummary struct {
	Jobs int `json:"jobs"`
	// Outcomes counts the jobs by outcome. Observed counts those that would have been spread, but for the policy observe.
	Outcomes map[rank.Outcome]int `json:"outcomes"`
	Observed int                  `json:"observed"`
	// Gain is the median of those jobs that have one.
	Gain *float64 `json:"modelled_gain"`
}

// unreported is the outcome, in a summary, of a job none of whose tasks was recorded.
const unreported rank.Outcome = "unreported"

func sumUp(jobs []slurm.Job) *jobSummary {
	s := &jobSummary{Jobs: len(jobs), Outcomes: map[rank.Outcome]int{}}
	var gains []float64
	for _, job := range jobs {
		if s.Outcomes[cmp.Or(job.Outcome, unreported)]++; job.Observed {
			s.Observed++
		}
		if job.Gain != nil {
			gains = append(gains, *job.Gain)
		}
	}
	if slices.Sort(gains); len(gains) > 0 {
		s.Gain = &gains[(len(gains)-1)/2]
	}
	return s
}

func (l jobList) print(page *report.Page) error {
	switch {
	case len(l.Jobs) == 0 && l.Summary == nil:
		page.Textf("No job holds a lease.")
	case len(l.Jobs) == 0:
		page.Textf("No job is known from that time. A server shows an ended job only to its user, its nodes and admins.")
	default:
		if writeJobs(page, l.Jobs); l.Summary != nil {
			l.Summary.write(page)
		}
	}
	return page.Flush()
}

func (s *jobSummary) write(page *report.Page) {
	page.Gap()
	text := fmt.Sprintf("Spread: %d of %s", s.Outcomes[rank.Spread], phrase.Count(s.Jobs, "job"))
	if s.Observed > 0 {
		text += fmt.Sprintf(" (%d only observed)", s.Observed)
	}
	if page.Textf("%s.", text); s.Gain != nil {
		page.Textf("Modelled gain: in the median job, the slowest rank gets %.2f times what UCX's own choice gives it.", *s.Gain)
	}
	for _, outcome := range slices.Sorted(maps.Keys(s.Outcomes)) {
		if outcome == rank.Spread {
			continue
		}
		page.Paragraph(report.Strong, "", fmt.Sprintf("%s: %s", outcome, phrase.Count(s.Outcomes[outcome], "job")))
		sentence := outcome.Sentence()
		if outcome == unreported {
			sentence = "No task was recorded: none ran, or a hook failed. 'railyard job show ID' says what is known."
		}
		page.Paragraph(report.Plain, "  ", sentence)
	}
}

// writeJobs gives a row to the hosts of a job that are alike.
func writeJobs(page *report.Page, jobs []slurm.Job) {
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

func recordOf(leases []cluster.Lease) jobRecord {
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
