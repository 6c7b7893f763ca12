package cli

import (
	"cmp"
	"context"
	"os/exec"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/client"
	"github.com/railyard-hpc/railyard/client/launch"
	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
	"github.com/railyard-hpc/railyard/internal/diagnose/doctor"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// doctorTimeout bounds the wait for an outside program, and for a server's drains, unless --timeout does.
const doctorTimeout = 5 * time.Second

type doctorCommand struct {
	source  sourceFlags
	hosts   []string
	subject doctor.Subject
	watch   doctor.Watch
	output  cmdline.Format
}

func newDoctorCommand() *cobra.Command {
	c := doctorCommand{watch: doctor.Watch{Interval: time.Second}}
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check a node's ports, links, drivers and MPI library; exit 1 if one fails",
		Example: `  railyard doctor
  railyard doctor --np 4096 --mpi openmpi-1.10.7
  railyard doctor --topology exports/ --format json`,
		Args: cmdline.NoArguments,
		RunE: c.run,
	}
	flags := cmd.Flags()
	flags.SetNormalizeFunc(mpirunSynonyms)
	cmdline.AddFormat(cmd, &c.output, cmdline.Text, cmdline.JSON)
	flags.StringArrayVarP(&c.hosts, "hosts", "H", nil, "check these `HOSTS` of a server or a folder (default all)")
	flags.VarP(parsed(&c.subject.Ranks, "N", atLeast(1)), "np", "n", "work out what openib's receive queues cost a job of N ranks")
	flags.Var(parsed(&c.subject.ReceiveQueues, "QUEUES", doctor.ParseQueues), "receive-queues", "with --np, the job's btl_openib_receive_queues (default the library's)")
	flags.Var(parsed(&c.subject.MPI.Library, "NAME-VERSION", launch.ParseLibrary), "mpi", "the MPI library, such as openmpi-4.1.4 (default that of the mpirun on PATH)")
	flags.Var(parsed(&c.watch.Interval, "TIME", parseTimeout), "interval", "watch the error counters for this long (default 1s)")
	flags.Var(parsed(&c.watch.File, "FILE", notEmpty), "counters-file", "keep the error counters here, and compare with the last run's in place of waiting")
	flags.Var(parsed(&c.subject.Strict, "CHECKS", doctor.ParseChecks), "strict", "make warnings fail: all, or as in --strict=link-health,link-speed those of some checks")
	flags.Lookup("strict").NoOptDefVal = "all"
	c.source.add(cmd)
	c.source.dumpFlag.add(cmd)
	return cmd
}

func (c *doctorCommand) run(cmd *cobra.Command, _ []string) error {
	// RAILYARD_SERVER alone does not count, or a health check would fail this node for another's fault.
	gather := c.oneMachine
	if c.source.isFolder() || c.source.server != "" || len(c.hosts) > 0 {
		gather = c.cluster
	}
	c.subject.MPI.Named = c.subject.MPI.Family != ""
	c.subject.MPI.Unknown = "The source does not say which MPI library jobs use."
	// A folder's bad files are reported after, and do not hide, the good ones.
	incomplete := gather(cmd)
	if len(c.subject.Hosts) == 0 {
		return incomplete
	}
	c.subject.Fabrics = c.source.fabrics
	found := doctor.Examine(&c.subject)
	err := cmp.Or(c.output.Print(cmd, found, found.Print), incomplete)
	if err == nil && found.Count(doctor.Fail) > 0 {
		return cmdline.Failed
	}
	return err
}

func (c *doctorCommand) cluster(cmd *cobra.Command) (err error) {
	if c.subject.Hosts, err = c.source.survey(cmd, c.hosts); len(c.subject.Hosts) == 0 {
		return cmp.Or(err, fault.NotFound.Errorf("the server has no nodes; add them with 'railyard node register' or 'railyard agent'"))
	}
	c.subject.WholeCluster = true // a server judges its rules on all its nodes
	if c.source.isFolder() {
		c.subject.WholeCluster = len(c.hosts) == 0 && err == nil
		c.subject.Site, _ = c.source.rules() // the survey has read it without error
	}
	return err
}

func (c *doctorCommand) oneMachine(cmd *cobra.Command) error {
	machine, err := c.source.readWithBoard(cmd)
	if err != nil {
		return err
	}
	if c.source.isLive() {
		c.subject.FabricUnknown = askFabric(cmd.Context(), machine, cmp.Or(c.source.timeout, doctorTimeout))
	}
	if err := c.source.use(c.source.forAnyHost(machine)); err != nil {
		return err
	}
	host, err := c.source.local.Node(cmd.Context(), cmp.Or(nameOf(machine), thisHost()))
	if err != nil {
		return err
	}
	if c.source.isLive() {
		c.askMPI(cmd)
		c.askServer(cmd, host)
	}
	if c.source.topology == "" {
		root := c.source.rootDir()
		if c.subject.System, err = doctor.ReadSystem(root, host.Topology); err != nil {
			return err
		}
		if c.subject.Counters, err = c.watch.Counters(cmd.Context(), root, host.Topology); err != nil {
			return err
		}
	}
	c.subject.Hosts = []client.Node{*host}
	c.subject.Site, err = c.source.rules()
	return err
}

// askMPI fills in the installed library, unless --mpi names another.
func (c *doctorCommand) askMPI(cmd *cobra.Command) {
	mpi := &c.subject.MPI
	mpirun, err := exec.LookPath("mpirun")
	if err != nil {
		mpi.Unknown = "There is no mpirun on PATH."
		return
	}
	timeout := cmp.Or(c.source.timeout, doctorTimeout)
	ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
	defer cancel()
	found := doctor.Within(ctx, func() launch.Library {
		library, _ := askLibrary(ctx, mpirun) // the zero value stands for unknown
		return library
	})
	if found.Family == "" {
		mpi.Unknown = mpirun + " did not name a known MPI library within " + timeout.String() + "."
		return
	}
	if mpi.Named && (mpi.Family != found.Family || !slices.Equal(mpi.Version, found.Version[:min(len(mpi.Version), len(found.Version))])) {
		return
	}
	if mpi.Library = found; !found.UsesHydra() {
		mpi.Build = doctor.AskBuild(ctx, mpirun)
	}
}

// askServer adds the drains, site rules and link problems that the site's server knows of, if it answers.
func (c *doctorCommand) askServer(cmd *cobra.Command, host *client.Node) {
	server := c.source.serverFlags
	if server.defaultToSite() == nil && server.address() == "" {
		return
	}
	server.timeout = cmp.Or(server.timeout, doctorTimeout)
	registered, err := ask(cmd, &server, client.Client.Node, host.Name)
	if err != nil {
		cmdline.Tell(cmd, "note: checking without the server's drains: %v", err)
		return
	}
	host.Topology, host.Problems, host.Heartbeat = host.Topology.WithDecisionsOf(registered.Topology), registered.Problems, registered.Heartbeat
	if registered.Stale && len(host.Problems) == 0 {
		host.Heartbeat = 0 // a silent agent vouches for nothing
	}
}
