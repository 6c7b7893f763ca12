//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/internal/discover/hwloc"
	"github.com/railyard-hpc/railyard/internal/discover/sysfs/sysfstest"
	"github.com/railyard-hpc/railyard/internal/testenv"
)

// slurmCluster is a Slurm of two hosts with railyard's hooks and a server. Each host has the cards of node.xml.
type slurmCluster struct {
	*bench
	server *exec.Cmd
	trees  map[string]*sysfstest.Tree
}

func newCluster(t *testing.T, l library) *slurmCluster {
	t.Parallel()
	c := &slurmCluster{bench: newBench(t, l), trees: map[string]*sysfstest.Tree{}}
	c.startSlurm()
	machine, err := hwloc.Parse([]byte(c.read(c.path("node.xml"))))
	c.must(err)
	for _, host := range []string{"left", "right"} {
		tree := sysfstest.New(t, machine)
		c.must(os.Rename(tree.Root, c.path("root-"+host)))
		tree.Root, c.trees[host] = c.path("root-"+host), tree
		c.must(os.Symlink("socket", c.path(host+".socket")))
	}
	c.write("site.toml", "[[rule]]\nfabric = \"compute\"\n")
	c.write("railyard.env", strings.ReplaceAll("RAILYARD_SERVER=unix://~/%n.socket\nRAILYARD_ROOT=~/root-%n\nRAILYARD_STATE_DIR=~/spool\n", "~", c.dir))
	c.write("bin/logger", "#!/bin/sh\necho \"$*\" >>"+c.path("syslog")+"\n")
	for kind, script := range map[string]string{"Prolog": "prolog", "TaskProlog": "task-prolog", "Epilog": "epilog"} {
		c.write(script, c.read(filepath.Join(testenv.Root(), "deploy/slurm", script)))
		// The priority keeps a busy machine from pushing a hook past its deadline.
		c.write("slurm/hooks/"+kind, fmt.Sprintf("#!/bin/sh\nrenice -n -15 $$ >/dev/null 2>&1\nexport PATH=%s:%s RAILYARD_SETTINGS=%s\nexec %s\n",
			filepath.Dir(testenv.Railyard(t)), c.path("bin"), c.path("railyard.env"), c.path(script)))
	}
	c.unset("RAILYARD_STATE_DIR")
	c.env = append(c.env, "RAILYARD_SETTINGS="+c.path("railyard.env"))
	c.restartServer()
	return c
}

// restartServer leaves RAILYARD_SERVER to the settings file.
func (c *slurmCluster) restartServer() {
	env := slices.Clone(c.env)
	c.server = c.startServer("--site", c.path("site.toml"))
	c.env = env
}

// within runs a subtest on the same cluster.
func (c *slurmCluster) within(name string, test func(*slurmCluster)) {
	c.Run(name, func(t *testing.T) {
		b := *c.bench
		b.T = t
		test(&slurmCluster{bench: &b, server: c.server, trees: c.trees})
	})
}

func (c *slurmCluster) startAgents() {
	for _, host := range []string{"left", "right"} {
		c.start(words("railyard agent --heartbeat 500ms --interval 50ms --name " + host)...)
	}
}

// ports runs srun and returns each rank's UCX_NET_DEVICES.
func (c *slurmCluster) ports(srun string) []string {
	c.Helper()
	var ports []string
	for _, r := range c.reports(words(srun + " ./report")...) {
		ports = append(ports, r.UCX)
	}
	return ports
}

// expectPorts takes the ranks' lists between blanks, with - for none.
func (c *slurmCluster) expectPorts(srun, want string) {
	c.Helper()
	if got := c.ports(srun); !slices.Equal(got, strings.Split(strings.ReplaceAll(want, "-", ""), " ")) {
		log, _ := os.ReadFile(c.path("syslog"))
		c.Errorf("%s: got %q, want %s\n%s", srun, got, want, log)
	}
}

// drain waits until a job has carried the drain to the host's snapshot.
func (c *slurmCluster) drain(host, port string) {
	c.await("the drain", func() bool {
		c.try("railyard", "node", "drain", host, port, "--server", "unix://"+c.path("socket"))
		return slices.ContainsFunc(c.reports(words("srun -N2 -n2 ./report")...), func(r report) bool { return r.Host == host && r.UCX != "" })
	})
}

// fromServer goes before a command that is to see what a login node would, with no spool of its own.
const fromServer = "RAILYARD_STATE_DIR=/nonexistent "

// leases returns the ports of each job on left.
func (c *slurmCluster) leases(prefix string) map[string]string {
	var list struct {
		Jobs []struct {
			ID    json.Number
			Hosts []struct{ Ports []string }
		}
	}
	c.must(json.Unmarshal([]byte(c.run(words(prefix+"railyard job list --format json")...)), &list))
	leases := map[string]string{}
	for _, job := range list.Jobs {
		leases[job.ID.String()] = strings.Join(job.Hosts[0].Ports, ",")
	}
	return leases
}

// batch runs a script to its end, and returns the job's ID.
func (c *slurmCluster) batch(options, script string) string {
	c.Helper()
	c.write("job", "#!/bin/sh -e\n"+script+"\n")
	id := strings.TrimSpace(c.run(words("sbatch --parsable -o %j.out " + options + " job")...))
	var state string
	c.await("job "+id, func() bool {
		state = strings.TrimSpace(c.run("squeue", "-h", "-t", "all", "-o", "%T", "-j", id))
		return state == "COMPLETED" || state == "FAILED"
	})
	if state != "COMPLETED" {
		c.Fatalf("the job failed:\n%s", c.read(c.path(id+".out")))
	}
	return id
}

func (c *slurmCluster) expectNoDrainedNode() {
	c.Helper()
	if reasons := c.run("sinfo", "-hR"); reasons != "" {
		c.Errorf("Slurm has taken nodes out:\n%s", reasons)
	}
}
