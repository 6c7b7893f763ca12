package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/client"
	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/explain"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/mapping"
)

// planFlags say how a command comes by a plan: from a source and a job, or by a stored plan's ID.
type planFlags struct {
	job    jobFlags
	source sourceFlags
	id     string
	// partial is set by plan when a scheduler has given the job only a part of some host.
	partial bool
	// toStart is set when a job will start from the plan, so that a stored one must suit the ports as they are now.
	toStart bool
}

func (p *planFlags) add(cmd *cobra.Command) {
	p.job.add(cmd)
	p.source.add(cmd)
	p.source.dumpFlag.add(cmd)
	cmd.Flags().Var(parsed(&p.id, "ID", notEmpty), "plan", "use a plan that the server has stored, in place of a job")
}

// plan returns the plan that the flags ask for. It has an ID only if a server keeps it.
func (p *planFlags) plan(cmd *cobra.Command) (*placement.Plan, error) {
	if p.source.remote() && p.source.dumps != nil {
		return nil, fault.Invalid.Errorf("the server at %s goes by what its agents ask the fabric; drop --fabric, or plan from --topology or --root", p.source.address())
	}
	if p.id != "" {
		return p.stored(cmd)
	}
	job, err := p.job.read()
	if err != nil {
		return nil, err
	}
	allocation, given, err := readAllocation(cmd.Context())
	switch {
	case allocation != nil:
		return p.planInAllocation(cmd, job, allocation)
	case given != nil:
		return p.planOnGiven(cmd, job, given)
	case len(job.Hosts) > 0:
	case err != nil:
		return nil, err
	default:
		host, err := p.source.defaultHost("name the job's hosts with --hosts")
		if err != nil {
			return nil, err
		}
		job.Hosts = []mapping.Host{{Name: host}}
		if p.source.isLive() && job.UsesGPUs() {
			if job.Hosts[0].GPUs, err = p.source.givenGPUs(job.Hosts); err != nil {
				return nil, err
			}
		}
	}
	p.job.limitSlots(job)
	plan, err := p.source.plan(cmd, job)
	if errors.Is(err, fault.Unsatisfiable) && p.source.isLive() && p.source.address() == "" &&
		!slices.ContainsFunc(job.Hosts, func(h mapping.Host) bool { return runsHere(h.Name) }) {
		err = fmt.Errorf("%w. That is if the hosts are like this one, %s; if not, run this on one of them, or give --server or --topology", err, thisHost())
	}
	return plan, err
}

func (p *planFlags) stored(cmd *cobra.Command) (*placement.Plan, error) {
	if given := jobFlagsGiven(cmd); len(given) > 0 {
		return nil, fault.Invalid.Errorf("a stored plan cannot be changed; drop --plan, or drop %s", strings.Join(given, " and "))
	}
	if served, err := p.source.needServer(); !served {
		return nil, cmp.Or(err, fault.Invalid.Errorf("only a server stores plans; use --plan with --server or RAILYARD_SERVER, and without --topology or --root"))
	}
	if !p.toStart {
		return ask(cmd, &p.source, client.Client.StoredPlan, p.id)
	}
	plan, err := ask(cmd, &p.source, client.Client.RenewedPlan, p.id)
	if err == nil && plan.ID != p.id {
		cmdline.Tell(cmd, "note: a port has been drained, excluded, lost or renamed since plan %s was made, so the ranks keep their CPUs and get their ports afresh", p.id)
	}
	return plan, err
}

func (s *sourceFlags) plan(cmd *cobra.Command, job placement.Job) (*placement.Plan, error) {
	plan, err := ask(cmd, s, client.Client.Plan, job)
	if err == nil && !s.remote() {
		plan.ID = "" // it would end with this process
	}
	return plan, err
}

// tellNotes writes a plan's ID and notes to standard error, for output that has no place for them.
func tellNotes(cmd *cobra.Command, plan *placement.Plan) {
	if plan.ID != "" {
		cmdline.Tell(cmd, "stored as plan %s", plan.ID)
	}
	for _, note := range explain.Notes(plan, time.Now()) {
		if note.Warning {
			cmdline.Tell(cmd, "warning: %s", note.Text)
		} else {
			cmdline.Tell(cmd, "note: %s", note.Text)
		}
	}
}
