package scheduler

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/internal/program"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/hostlist"
	"github.com/railyard-hpc/railyard/placement/mapping"
)

// FluxHosts returns the hosts of a Flux job, with a slot for each of its cores, or nil outside one.
func FluxHosts(ctx context.Context, getenv func(string) string) ([]mapping.Host, error) {
	if getenv("FLUX_URI") == "" {
		return nil, nil
	}
	// The script of flux batch has an instance to itself. A task of flux run has only its job's part of one.
	question := []string{"kvs", "get", "resource.R"}
	if job := getenv("FLUX_JOB_ID"); job != "" {
		question = []string{"job", "info", job, "R"}
	} else if _, err := program.Run(ctx, "", "flux", "getattr", "jobid"); errors.As(err, new(*exec.ExitError)) && ctx.Err() == nil {
		// An instance that is no job may be the whole cluster's.
		return nil, nil
	}
	out, err := program.Run(ctx, "", "flux", question...)
	var hosts []mapping.Host
	if err == nil {
		hosts, err = parseResources(out.Stdout)
	}
	if err != nil {
		why := strings.Join(strings.Fields(err.Error()+" "+out.Stderr), " ")
		return nil, fault.BadInput.Errorf("cannot learn the job's hosts from 'flux %s': %.200s; name them with --hosts, or unset FLUX_URI", strings.Join(question, " "), why)
	}
	return hosts, nil
}

// parseResources reads a resource set of Flux's RFC 20. Its nodelist is in the order of the brokers' ranks, which R_lite need not be.
func parseResources(text string) ([]mapping.Host, error) {
	var set struct {
		Execution struct {
			Nodelist []string `json:"nodelist"`
			Groups   []struct {
				Rank     string `json:"rank"`
				Children struct {
					Core string `json:"core"`
				} `json:"children"`
			} `json:"R_lite"`
		} `json:"execution"`
	}
	if err := json.Unmarshal([]byte(text), &set); err != nil {
		return nil, err
	}
	names, err := hostlist.Expand(strings.Join(set.Execution.Nodelist, ","))
	if err != nil {
		return nil, err
	}
	coresOf := map[int]int{}
	for _, group := range set.Execution.Groups {
		ranks, errRanks := cpuset.Parse(strings.Trim(group.Rank, "[]"))
		cores, errCores := cpuset.Parse(strings.Trim(group.Children.Core, "[]"))
		if err := errors.Join(errRanks, errCores); err != nil {
			return nil, err
		}
		for rank := range ranks.All() {
			coresOf[rank] += cores.Len()
		}
	}
	if len(coresOf) != len(names) {
		return nil, fmt.Errorf("it has %d hosts and the cores of %d", len(names), len(coresOf))
	}
	for i, rank := range slices.Sorted(maps.Keys(coresOf)) {
		names[i] += fmt.Sprintf(":%d", coresOf[rank])
	}
	return mapping.ParseHosts(strings.Join(names, ","))
}
