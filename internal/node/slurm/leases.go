package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/railyard-hpc/railyard/placement/cluster"
)

const (
	// startTime is how long after its prolog a job may take to have a process.
	startTime = 5 * time.Second
	// The most jobs of each kind that a node keeps, whatever the retention, since every hook lists them.
	maxIdleJobs  = 256
	maxEndedJobs = 1024
)

func (n *Node) boot() string {
	id, _ := os.ReadFile(filepath.Join(n.Root, "proc/sys/kernel/random/boot_id")) // without it, processes still tell
	return string(id)
}

// stateOf judges a lease by what only root and the kernel can change.
func (n *Node) stateOf(job jobDir, steps *processes) cluster.LeaseState {
	switch g, err := job.grant(); {
	case err != nil || g.Boot != n.boot():
		return cluster.Ended
	case time.Since(g.At) < startTime || steps.mayRun(job.id):
		return cluster.Held
	}
	return cluster.Idle
}

// sweep ends the leases whose epilog never ran. A job without a process may
// be between two steps, and no prolog would run for the next, so its folder stays.
func (n *Node) sweep(steps *processes) error {
	jobs, err := n.jobs(liveJobs)
	var idle []jobDir
	for _, job := range jobs {
		var failed error
		switch n.stateOf(job, steps) {
		case cluster.Ended:
			failed = n.end(job.id, "the node rebooted")
		case cluster.Idle:
			idle = append(idle, job)
			failed = os.WriteFile(job.path(idleFile), []byte("\n"), 0o644)
		default:
			failed = cmp.Or(os.RemoveAll(job.path(idleFile)), os.RemoveAll(job.path(reportedFile)))
		}
		// Another hook may have ended the job meanwhile.
		if !errors.Is(failed, fs.ErrNotExist) {
			err = cmp.Or(err, failed)
		}
	}
	for _, job := range n.expired(idle, maxIdleJobs) {
		err = cmp.Or(err, n.end(job.id, "its epilog never ran"))
	}
	ended, errEnded := n.jobs(endedJobs)
	for _, job := range n.expired(ended, maxEndedJobs) {
		err = cmp.Or(err, os.RemoveAll(job.dir))
	}
	if err = cmp.Or(err, errEnded); err != nil {
		return fmt.Errorf("cannot clear old leases: %w", err)
	}
	return nil
}

// expired returns the jobs that are past the retention, or older than the newest few.
func (n *Node) expired(jobs []jobDir, few int) []jobDir {
	var old []jobDir
	for i, job := range jobs {
		if i < len(jobs)-few || time.Since(job.modified(".")) > n.Retention {
			old = append(old, job)
		}
	}
	return old
}

// end needs no room on the disk, but for the note. Slurm also runs the epilog where it ran no prolog.
func (n *Node) end(id cluster.JobID, note string) error {
	job, ended := n.job(liveJobs, id), n.job(endedJobs, id)
	if err := os.Rename(job.dir, ended.dir); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return cmp.Or(os.RemoveAll(job.dir), fmt.Errorf("cannot keep the ended job: %w", err))
	}
	if note != "" {
		_ = os.WriteFile(ended.path(endFile), []byte(note), 0o644)
	}
	_ = os.Chtimes(ended.dir, time.Time{}, time.Now()) // a report may have taken it already
	return nil
}

// Leases returns the leases of every Slurm node on this machine, as they stand
// now. Any user may call it, and it changes nothing.
func (n *Node) Leases(query cluster.LeaseQuery) []cluster.Lease {
	hosts, _ := os.ReadDir(n.StateDir) // a machine that runs no jobs has none
	steps := n.newProcesses()
	var leases []cluster.Lease
	for _, host := range slices.DeleteFunc(hosts, func(entry fs.DirEntry) bool { return entry.Name() == thisNodeLink }) {
		spool := Spool{n.StateDir, host.Name()}
		for _, folder := range []string{liveJobs, endedJobs} {
			jobs, _ := spool.jobs(folder)
			for _, job := range jobs {
				switch {
				case query.Job != 0 && job.id != query.Job:
				case folder == liveJobs:
					leases = append(leases, spool.lease(job, n.stateOf(job, steps), query.Journals))
				case time.Since(job.modified(".")) <= n.Retention:
					leases = append(leases, spool.lease(job, cluster.Ended, query.Journals))
				}
			}
		}
	}
	return leases
}

// HasRun reports whether a prolog has ever run on this machine.
func (n *Node) HasRun() bool {
	hosts, _ := os.ReadDir(n.StateDir)
	return len(hosts) > 0
}
