package slurm

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/railyard-hpc/railyard/internal/program"
	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// parseJobID reads the number that Slurm gives a job.
func parseJobID(text string) (registry.JobID, error) {
	id, err := strconv.ParseUint(text, 10, 32)
	if err != nil || id == 0 {
		return 0, fault.Invalid.Errorf("%.40q is no job ID; give one as squeue shows it, such as 4711, 4720_3 or 4730+1", text)
	}
	return registry.JobID(id), nil
}

// JobName is a job as squeue shows it: 4711, task 3 of an array as 4720_3, or component 1 of a heterogeneous job as 4730+1.
type JobName string

// ParseJobName checks the form only.
func ParseJobName(text string) (JobName, error) {
	number := text
	if at := strings.IndexAny(text, "_+"); at >= 0 {
		if _, err := strconv.ParseUint(text[at+1:], 10, 31); err == nil {
			number = text[:at]
		}
	}
	_, err := parseJobID(number)
	return JobName(text), err
}

// Resolve returns the job's own number, by which its hooks know it. For a part of another job it asks Slurm.
func (name JobName) Resolve(ctx context.Context) (registry.JobID, error) {
	if id, err := parseJobID(string(name)); err == nil {
		return id, nil
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	// squeue forgets a job minutes after its end, and sacct needs a site that keeps accounts. Both may list the job's other parts too.
	for _, words := range [][]string{{"squeue", "-h", "-r", "-t", "all", "-o", "%i|%A"}, {"sacct", "-nXP", "-o", "JobID,JobIDRaw"}} {
		out, _ := program.Run(ctx, "", words[0], append(words[1:], "-j", string(name))...)
		for line := range strings.FieldsSeq(out.Stdout) {
			if number, found := strings.CutPrefix(line, string(name)+"|"); found {
				return parseJobID(number)
			}
		}
	}
	if leader, offset, found := strings.Cut(string(name), "+"); found {
		// Slurm numbers the components in a row.
		id, err := parseJobID(leader)
		n, _ := strconv.Atoi(offset)
		return id + registry.JobID(n), err
	}
	return 0, fault.NotFound.Errorf("neither squeue nor sacct knows job %s; give the number in its SLURM_JOB_ID, or find it with 'railyard job list --since 24h'", name)
}
