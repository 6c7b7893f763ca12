package slurm

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/text/phrase"
)

// Job is who is, or was, on which rail.
type Job struct {
	ID    registry.JobID `json:"id"`
	User  string         `json:"user"`
	Hosts []JobHost      `json:"hosts"`
}

// JobHost is a job's lease on one host.
type JobHost struct {
	Name  string              `json:"name"`
	State registry.LeaseState `json:"state"`
	// Ports holds those that the latest step was spread over. It is empty if none was, or the host has yet to say.
	Ports     []string   `json:"ports"`
	GrantedAt time.Time  `json:"granted_at"`
	EndedAt   *time.Time `json:"ended_at"`
	Note      string     `json:"note"`
}

// Summarize groups leases, which are in order, by job.
func Summarize(leases []registry.Lease) []Job {
	jobs := []Job{}
	for _, lease := range leases {
		if len(jobs) == 0 || jobs[len(jobs)-1].ID != lease.Job {
			jobs = append(jobs, Job{ID: lease.Job, User: lease.User})
		}
		host := JobHost{Name: lease.Host, State: lease.State, Ports: append([]string{}, parseClaim(lease.Claim).Ports...), GrantedAt: lease.GrantedAt.UTC().Truncate(time.Second), Note: lease.Note}
		if !lease.EndedAt.IsZero() {
			host.EndedAt = new(lease.EndedAt.UTC().Truncate(time.Second))
		}
		job := &jobs[len(jobs)-1]
		job.Hosts = append(job.Hosts, host)
	}
	return jobs
}

// Tasks is the tasks of one step for which the hook did the same.
type Tasks struct {
	// Step is a number, or "batch".
	Step    string   `json:"step"`
	Ranks   string   `json:"ranks"`
	Hosts   []string `json:"hosts"`
	Outcome Outcome  `json:"outcome"`
	Detail  string   `json:"detail"`
}

// Steps says what the task prolog did, in order of step.
func Steps(leases []registry.Lease) []Tasks {
	type like struct {
		step    string
		outcome Outcome
		detail  string
	}
	type member struct {
		rank int
		host string
	}
	var membersOf lists.Groups[like, member]
	for _, lease := range leases {
		for _, e := range parseJournal(lease.Journal) {
			membersOf.Add(like{e.Step, e.Outcome, e.detail()}, member{e.Rank, lease.Host})
		}
	}
	steps := []Tasks{}
	for key, members := range membersOf.All() {
		ranks, hosts := make([]int, len(members)), make([]string, len(members))
		for i, m := range members {
			ranks[i], hosts[i] = m.rank, m.host
		}
		steps = append(steps, Tasks{Step: key.step, Ranks: phrase.Ranges(ranks), Hosts: slices.Compact(hosts), Outcome: key.outcome, Detail: key.detail})
	}
	slices.SortStableFunc(steps, func(a, b Tasks) int { return cmp.Compare(stepNumber(a.Step), stepNumber(b.Step)) })
	return steps
}

func (e entry) detail() string { return strings.TrimSpace(e.Outcome.sentence() + " " + e.Note) }
