package slurm

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/railyard-hpc/railyard/internal/node/rank"
	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/placement/cluster"
)

// DefaultStateDir holds a Spool for each Slurm node of this machine. It outlives a reboot, as drains must.
const DefaultStateDir = "/var/spool/railyard"

// Spool is the folder in which one node's hooks meet. All of it is root's, but for the files marked.
//
//	snapshot          the node, with the site's rules and the drains applied
//	fabric            what the fabric said of the node's ports
//	jobs/ID/lease     what the prolog granted
//	jobs/ID/steps     the load of the job's running steps (the user's)
//	jobs/ID/journal   what was decided for each task (the user's)
//	jobs/ID/claim     a summary of that (the user's)
//	jobs/ID/*.conf    the batch script's device lists; see libraryFiles (the user's)
//	jobs/ID/idle      there while the job has no process on the node
//	ended/ID          the same folder, until the service has heard of the end
type Spool struct{ StateDir, Host string }

func (s Spool) path(names ...string) string {
	return filepath.Join(s.StateDir, s.Host, filepath.Join(names...))
}

const (
	liveJobs  = "jobs"
	endedJobs = "ended"
)

func (s Spool) job(folder string, id cluster.JobID) jobDir {
	return jobDir{id: id, dir: s.path(folder, strconv.FormatUint(uint64(id), 10))}
}

// jobs lists a folder in order of ID.
func (s Spool) jobs(folder string) ([]jobDir, error) {
	entries, err := os.ReadDir(s.path(folder))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var jobs []jobDir
	for _, entry := range entries {
		if id, err := parseJobID(entry.Name()); err == nil {
			jobs = append(jobs, s.job(folder, id))
		}
	}
	slices.SortFunc(jobs, func(a, b jobDir) int { return cmp.Compare(a.id, b.id) })
	return jobs, err
}

// leaseOf returns the folder of a task's job. The tasks of a heterogeneous
// job all carry its leader's ID, whereas each component's prolog is given its own.
func (s Spool) leaseOf(id cluster.JobID) jobDir {
	if !s.job(liveJobs, id).has(leaseFile) {
		jobs, _ := s.jobs(liveJobs) // a task can do without a lease
		for _, job := range jobs {
			if g, err := job.grant(); err == nil && g.Leader == id && id != 0 {
				return job
			}
		}
	}
	return s.job(liveJobs, id)
}

// jobDir is one job's folder.
type jobDir struct {
	id  cluster.JobID
	dir string
}

const (
	leaseFile   = "lease"
	claimFile   = "claim"
	stepsFile   = "steps"
	journalFile = "journal"
	idleFile    = "idle"
	// reportedFile is there once the service has heard that the job is idle.
	reportedFile = "told"
	// endFile says how the lease ended, if not by the epilog.
	endFile = "end"
)

func (j jobDir) path(name string) string { return filepath.Join(j.dir, name) }

// modified is zero for a file that is not there.
func (j jobDir) modified(name string) time.Time {
	info, err := os.Lstat(j.path(name))
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

func (j jobDir) has(name string) bool { return !j.modified(name).IsZero() }

// grant is the lease file.
type grant struct {
	User string
	UID  *uint32
	// CPUs is 0 if Slurm did not tell. Restarts counts the times that the job was requeued.
	CPUs, Restarts int
	// Leader is the job that a component of a heterogeneous job belongs to.
	Leader cluster.JobID
	At     time.Time
	Boot   string
	// Reach is nil unless the server answered. Miscabled names the ports that it says the job must keep off here.
	Reach     *rank.Reach
	Miscabled []string
	Note      string
}

func (j jobDir) grant() (g grant, err error) {
	data, err := os.ReadFile(j.path(leaseFile))
	if err == nil {
		err = json.Unmarshal(data, &g)
	}
	return g, err
}

// overwrite writes one of the user's files in place, as the folder is root's. They only serve others, so a failure is ignored.
func (j jobDir) overwrite(name string, value any) {
	if file, err := os.OpenFile(j.path(name), os.O_WRONLY|os.O_TRUNC, 0); err == nil {
		_ = json.NewEncoder(file).Encode(value)
		file.Close()
	}
}

// tail returns the whole lines among the last bytes of a file, or nothing.
// It opens without blocking, as the file's owner could hold a kernel lease on it.
func (j jobDir) tail(name string, limit int64) []byte {
	file, err := os.OpenFile(j.path(name), os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	start := max(0, info.Size()-limit)
	data, _ := io.ReadAll(io.NewSectionReader(file, start, limit)) // what was read is still of use
	if start > 0 {
		_, data, _ = bytes.Cut(data, []byte("\n"))
	}
	return data
}

// lease returns the job as the service keeps it.
func (s Spool) lease(j jobDir, state cluster.LeaseState, withJournal bool) cluster.Lease {
	g, _ := j.grant() // a job whose lease file is lost must still be reported
	lease := cluster.Lease{
		Job: j.id, Host: s.Host, User: g.User, UID: g.UID, CPUs: g.CPUs, Restarts: g.Restarts, State: state, GrantedAt: g.At,
		Note:  clip(strings.Trim(g.Note+"; "+string(j.tail(endFile, registry.MaxNoteBytes)), "; ")),
		Claim: j.tail(claimFile, registry.MaxClaimBytes),
	}
	if withJournal {
		lease.Journal = j.tail(journalFile, registry.MaxJournalBytes)
	}
	if state != cluster.Held {
		lease.EndedAt = j.modified(".")
	}
	return lease
}

// clip makes text fit a lease.
func clip(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), registry.MaxNoteBytes)], "")
}

// writeNew replaces a file in one step, without waiting for the disk.
func writeNew(path string, data []byte) error {
	if err := os.WriteFile(path+".new", data, 0o644); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
