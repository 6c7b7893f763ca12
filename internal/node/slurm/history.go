package slurm

import (
	"cmp"
	"slices"
	"time"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/internal/node/rank"
	"github.com/railyard-hpc/railyard/internal/text/phrase"
	"github.com/railyard-hpc/railyard/placement/cluster"
)

// Job is a Slurm job, and the ports that it has or had on each host.
type Job struct {
	ID   cluster.JobID `json:"id"`
	User string        `json:"user"`
	// Outcome is "spread" if any step was on some host, and otherwise says why not. It is empty if no task has said.
	Outcome rank.Outcome `json:"outcome"`
	// Observed is set if that was only recorded, under RAILYARD_POLICY=observe.
	Observed bool `json:"observed"`
	// Gain is the modelled bandwidth of the slowest rank against that under UCX's own choice, on the host that gains least.
	Gain  *float64  `json:"modelled_gain"`
	Hosts []JobHost `json:"hosts"`
}

// JobHost is a job's lease on one host.
type JobHost struct {
	Name  string             `json:"name"`
	State cluster.LeaseState `json:"state"`
	// Ports holds those that the latest step was spread over. It is empty if none was, or the host has yet to say.
	Ports     []string   `json:"ports"`
	GrantedAt time.Time  `json:"granted_at"`
	EndedAt   *time.Time `json:"ended_at"`
	Note      string     `json:"note"`
}

// importance says which outcome a job with several is listed under: a spread step counts for more than the batch script.
func importance(outcome rank.Outcome) int {
	switch outcome {
	case "":
		return 0
	case rank.BatchScript:
		return 1
	case rank.OneHost:
		return 2
	case rank.Spread:
		return 4
	default:
		return 3
	}
}

// LatestRuns drops what is left of a job's earlier runs from leases, which are in order. Slurm keeps
// the ID when it requeues a job, and gives it to another job when its numbers wrap round.
func LatestRuns(leases []cluster.Lease) []cluster.Lease {
	const clockSkew = time.Minute
	latest := map[cluster.JobID]cluster.Lease{}
	for _, lease := range leases {
		if other, seen := latest[lease.Job]; !seen || lease.GrantedAt.After(other.GrantedAt) {
			latest[lease.Job] = lease
		}
	}
	return slices.DeleteFunc(leases, func(lease cluster.Lease) bool {
		last := latest[lease.Job]
		return lease.User != last.User || lease.Restarts != last.Restarts || lease.State == cluster.Ended && last.GrantedAt.Sub(lease.EndedAt) > clockSkew
	})
}

// Summarize groups leases, which are in order, by job.
func Summarize(leases []cluster.Lease) []Job {
	jobs := []Job{}
	for _, lease := range leases {
		if len(jobs) == 0 || jobs[len(jobs)-1].ID != lease.Job {
			jobs = append(jobs, Job{ID: lease.Job, User: lease.User})
		}
		c := parseClaim(lease.Claim)
		host := JobHost{Name: lease.Host, State: lease.State, Ports: append([]string{}, c.Ports...), GrantedAt: lease.GrantedAt.UTC().Truncate(time.Second), Note: lease.Note}
		if !lease.EndedAt.IsZero() {
			host.EndedAt = new(lease.EndedAt.UTC().Truncate(time.Second))
		}
		job := &jobs[len(jobs)-1]
		job.Hosts = append(job.Hosts, host)
		if importance(c.Outcome) > importance(job.Outcome) {
			job.Outcome, job.Observed = c.Outcome, c.Observed
		}
		if c.Gain > 0 && (job.Gain == nil || c.Gain < *job.Gain) {
			job.Gain = &c.Gain
		}
	}
	return jobs
}

// Tasks is the tasks of one step that had the same outcome.
type Tasks struct {
	// Step is a number, or "batch".
	Step    string       `json:"step"`
	Ranks   string       `json:"ranks"`
	Hosts   []string     `json:"hosts"`
	Outcome rank.Outcome `json:"outcome"`
	Detail  string       `json:"detail"`
}

// Steps says what the task prolog did, in order of step.
func Steps(leases []cluster.Lease) []Tasks {
	type like struct {
		step    string
		outcome rank.Outcome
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
		ranks := lists.Map(members, func(m member) int { return m.rank })
		hosts := lists.Map(members, func(m member) string { return m.host })
		steps = append(steps, Tasks{Step: key.step, Ranks: phrase.Ranges(ranks), Hosts: slices.Compact(hosts), Outcome: key.outcome, Detail: key.detail})
	}
	slices.SortStableFunc(steps, func(a, b Tasks) int { return cmp.Compare(stepNumber(a.Step), stepNumber(b.Step)) })
	return steps
}
