package slurm

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/railyard-hpc/railyard/placement/cluster"
)

// processes tells which jobs have a step on this machine, by the titles of
// root's slurmstepd processes. It scans /proc only for a job whose last known process is gone.
type processes struct {
	dir     string
	scanned bool
	// seesSlurm is false where /proc hides slurmd, and so says nothing about jobs.
	seesSlurm bool
	pids      map[cluster.JobID]string
}

func (n *Node) newProcesses() *processes { return &processes{dir: n.Proc} }

// forget allows another scan.
func (p *processes) forget() { p.scanned = false }

func (p *processes) mayRun(job cluster.JobID) bool {
	if pid, known := p.pids[job]; known && p.jobOf(pid) == job {
		return true
	}
	if !p.scanned {
		p.scan()
	}
	return !p.seesSlurm || p.pids[job] != ""
}

func (p *processes) scan() {
	p.scanned, p.seesSlurm, p.pids = true, false, map[cluster.JobID]string{}
	entries, _ := os.ReadDir(p.dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err != nil || !info.IsDir() || !isOurs(info) {
			continue
		}
		name, _ := os.ReadFile(filepath.Join(p.dir, entry.Name(), "comm"))
		switch string(name) {
		case "slurmd\n":
			p.seesSlurm = true
		case "slurmstepd\n":
			p.pids[p.jobOf(entry.Name())] = entry.Name()
		}
	}
}

// jobOf reads a title such as "slurmstepd: [17.batch]". It is 0 for any other.
func (p *processes) jobOf(pid string) cluster.JobID {
	title, _ := os.ReadFile(filepath.Join(p.dir, pid, "cmdline"))
	step, isStep := strings.CutPrefix(string(title), "slurmstepd: [")
	if end := strings.IndexAny(step, ".+]"); isStep && end > 0 {
		job, _ := parseJobID(step[:end])
		return job
	}
	return 0
}
