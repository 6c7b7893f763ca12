package slurm

import (
	"context"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/railyard-hpc/railyard/internal/program"
	"github.com/railyard-hpc/railyard/placement/cluster"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// parseJobID reads the number that Slurm gives a job.
func parseJobID(text string) (cluster.JobID, error) {
	id, err := strconv.ParseUint(text, 10, 32)
	if err != nil || id == 0 {
		return 0, fault.Invalid.Errorf("%.40q is no job ID; give one as squeue shows it, such as 4711, 4720_3 or 4730+1", text)
	}
	return cluster.JobID(id), nil
}

// FindJob returns the number by which the hooks know a job that is named as squeue shows it: 4711, task 3 of
// an array as 4720_3, or component 1 of a heterogeneous job as 4730+1. For the last two it asks Slurm.
func FindJob(ctx context.Context, name string) (cluster.JobID, error) {
	parts := regexp.MustCompile(`^(\d+)([_+])(\d{1,9})$`).FindStringSubmatch(name)
	if parts == nil {
		return parseJobID(name)
	}
	leader, err := parseJobID(parts[1])
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	// squeue forgets a job minutes after its end, and sacct needs a site that keeps accounts. Both may list the job's other parts too.
	for _, words := range [][]string{{"squeue", "-h", "-r", "-t", "all", "-o", "%i|%A"}, {"sacct", "-nXP", "-o", "JobID,JobIDRaw"}} {
		out, _ := program.Run(ctx, "", words[0], append(words[1:], "-j", name)...)
		for line := range strings.FieldsSeq(out.Stdout) {
			if number, found := strings.CutPrefix(line, name+"|"); found {
				return parseJobID(number)
			}
		}
	}
	if parts[2] == "+" {
		// Slurm numbers the components in a row.
		offset, err := strconv.Atoi(parts[3])
		return leader + cluster.JobID(offset), err
	}
	return 0, fault.NotFound.Errorf("neither squeue nor sacct knows job %s; give the number in its SLURM_JOB_ID, or find it with 'railyard job list --since 24h'", name)
}
