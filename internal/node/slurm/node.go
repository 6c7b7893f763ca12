package slurm

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/railyard-hpc/railyard/client"
	"github.com/railyard-hpc/railyard/internal/discover/sysfs"
	"github.com/railyard-hpc/railyard/internal/node/rank"
	"github.com/railyard-hpc/railyard/placement/cluster"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/hostlist"
	"github.com/railyard-hpc/railyard/placement/site"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Node is root's side of the hooks. It calls no Slurm command.
type Node struct {
	Spool
	// Root is the / of the node's hardware, and Proc the /proc of its processes.
	Root, Proc string
	// Export, if set, is read in place of Root.
	Export func() (*topology.Machine, error)
	// Dial is nil at a site without a server. Timeout bounds all of one hook's calls together.
	Dial    func() (client.Client, error)
	Timeout time.Duration
	// Site returns the rules of the node's own site file, or nil.
	Site func() (*site.Site, error)
	// Retention is how long an ended job is kept that no server has heard of.
	Retention time.Duration
	// Warning is a fault in the settings file that does not stop the hooks.
	Warning error
}

// Prolog grants a job its lease and brings the snapshot up to date. It does all
// that it can, and then returns all that went wrong.
func (n *Node) Prolog(ctx context.Context, getenv func(string) string) error {
	id, err := jobOf(getenv)
	if err != nil {
		return err
	}
	if err := n.prepare(); err != nil {
		return err
	}
	g := grant{User: clip(getenv("SLURM_JOB_USER")), At: time.Now().UTC(), Boot: n.boot()}
	if uid, err := strconv.ParseUint(getenv("SLURM_JOB_UID"), 10, 32); err == nil {
		g.UID = new(uint32(uid))
	}
	restarts, _ := strconv.ParseUint(getenv("SLURM_JOB_RESTART_COUNT"), 10, 16) // unset for a first run
	g.Restarts = int(restarts)
	g.Leader, _ = parseJobID(getenv("SLURM_HET_JOB_ID")) // unset for most jobs
	hosts, whole, errJob := n.hostsOf(getenv)
	if cpus := counts(getenv("SLURM_JOB_CPUS_PER_NODE"), len(hosts)); whole && cpus != nil {
		g.CPUs = cpus[slices.Index(hosts, n.Host)]
	}
	// The lease comes first, so that a server that is slow cannot cost the job it.
	errLease := n.grantLease(id, g, getenv("SLURM_JOB_UID"))
	errSweep := n.sweep(n.newProcesses())

	ctx, cancel := context.WithTimeout(ctx, n.Timeout)
	defer cancel()
	server := n.connect()
	defer server.close()
	errNode := n.refresh(ctx, server)
	if len(hosts) > 1 {
		server.call(func(c client.Client) error {
			reach, err := c.Reach(ctx, getenv("SLURM_NODELIST"))
			if err == nil {
				// A heterogeneous job has further hosts in its other components.
				g.Reach = &rank.Reach{Network: reach.Network, Fabrics: reach.Fabrics, Vouched: reach.Vouched && whole && g.Leader == 0}
				g.Miscabled = reach.Miscabled[n.Host]
				for list, ports := range reach.EvenPorts {
					if like, _ := hostlist.Expand(list); g.Reach.Vouched && slices.Contains(like, n.Host) {
						g.Reach.EvenPorts = ports
					}
				}
			}
			return err
		})
	}
	if trouble := oneLine(errJob, errLease, errNode, server.failure()); trouble != nil {
		g.Note = clip("prolog: " + trouble.Error())
	}
	var unleased []cluster.Lease
	if errLease == nil {
		errLease = n.job(liveJobs, id).save(g)
	} else {
		unleased = append(unleased, cluster.Lease{Job: id, Host: n.Host, User: g.User, UID: g.UID, Restarts: g.Restarts, State: cluster.Ended, GrantedAt: g.At, Note: g.Note})
	}
	server.call(func(c client.Client) error { return n.report(ctx, c, unleased...) })
	return oneLine(n.Warning, errJob, errLease, errSweep, errNode, server.failure())
}

// Epilog ends a job's lease.
func (n *Node) Epilog(ctx context.Context, getenv func(string) string) error {
	id, err := jobOf(getenv)
	if err != nil {
		return err
	}
	if err := n.prepare(); err != nil {
		return err
	}
	errEnd := n.end(id, "")
	errSweep := n.sweep(n.newProcesses())

	ctx, cancel := context.WithTimeout(ctx, n.Timeout)
	defer cancel()
	server := n.connect()
	defer server.close()
	server.call(func(c client.Client) error { return n.report(ctx, c) })
	return oneLine(errEnd, errSweep, server.failure())
}

func jobOf(getenv func(string) string) (cluster.JobID, error) {
	id, err := parseJobID(getenv("SLURM_JOB_ID"))
	if err != nil {
		return 0, fault.BadInput.Errorf("SLURM_JOB_ID is %.40q, which is no job; this command is for Slurm to run", getenv("SLURM_JOB_ID"))
	}
	return id, nil
}

// hostsOf returns the hosts that Slurm names, and whether they are all the job's. Without
// PrologFlags=Alloc they are those of the step that came first, although the counts beside them are the job's.
func (n *Node) hostsOf(getenv func(string) string) (hosts []string, whole bool, err error) {
	list := getenv("SLURM_NODELIST")
	if hosts, err = hostlist.Expand(list); err != nil || !slices.Contains(hosts, n.Host) {
		return nil, false, fault.BadInput.Errorf("SLURM_NODELIST is %.40q, which does not name this node, %s", list, n.Host)
	}
	count := getenv("SLURM_JOB_NUM_NODES")
	return hosts, count == "" || count == strconv.Itoa(len(hosts)), nil
}

// prepare makes the spool. It checks each folder again afterwards, as in a place such as /tmp a user may have made it first.
func (n *Node) prepare() error {
	for _, dir := range []string{n.path(), n.path(liveJobs), n.path(endedJobs)} {
		if err := CheckTrusted(dir); err != nil {
			return err
		}
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return fmt.Errorf("cannot make the state directory: %w", err)
		}
		if err := CheckTrusted(dir); err != nil {
			return err
		}
	}
	_ = os.Symlink(n.Host, filepath.Join(n.StateDir, thisNodeLink)) // it is there from the first job on
	return nil
}

// grantLease makes a job's folder. A job that is requeued starts afresh.
func (n *Node) grantLease(id cluster.JobID, g grant, user string) error {
	uid, err := strconv.ParseUint(cmp.Or(user, strconv.Itoa(os.Geteuid())), 10, 32)
	if err != nil {
		return fault.BadInput.Errorf("SLURM_JOB_UID is %.40q, which is no user", user)
	}
	job := n.job(liveJobs, id)
	draft := jobDir{id: id, dir: job.dir + ".new"}
	defer os.RemoveAll(draft.dir)
	err = cmp.Or(os.RemoveAll(draft.dir), os.Mkdir(draft.dir, 0o755), draft.save(g))
	for _, name := range []string{claimFile, stepsFile, journalFile, ucxFile, ncclFile, openMPIFile} {
		err = cmp.Or(err, os.WriteFile(draft.path(name), nil, 0o644), os.Lchown(draft.path(name), int(uid), -1))
	}
	if err == nil {
		err = cmp.Or(os.RemoveAll(n.job(endedJobs, id).dir), os.RemoveAll(job.dir), os.Rename(draft.dir, job.dir))
	}
	if err != nil {
		return fmt.Errorf("cannot grant a lease: %w", err)
	}
	return nil
}

func (j jobDir) save(g grant) error {
	data, err := json.Marshal(g)
	if err != nil {
		return err
	}
	return writeNew(j.path(leaseFile), data)
}

// Read returns the whole machine, whatever part of it this process may use.
func (n *Node) Read() (*topology.Machine, error) {
	if n.Export != nil {
		return n.Export()
	}
	machine, err := sysfs.Read(n.Root)
	if err == nil {
		machine.Node.LiftCgroup()
		n.Fabric(n.Root).Recall(machine)
	}
	return machine, err
}

// oneLine joins errors for a log. It is nil if they all are.
func oneLine(errs ...error) error {
	if err := errors.Join(errs...); err != nil {
		return errors.New(strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	return nil
}
