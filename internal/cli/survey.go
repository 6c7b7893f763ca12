package cli

import (
	"cmp"
	"errors"
	"io"
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/client"
	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
	"github.com/railyard-hpc/railyard/internal/diagnose/cabling"
	"github.com/railyard-hpc/railyard/internal/diagnose/nodediff"
	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

func newListCommand() *cobra.Command {
	return surveyCommand(&cobra.Command{
		Use:   "list [HOSTS]",
		Short: "List like nodes together, with their freshness, drains and bad links",
		Example: `  railyard node list
  railyard node list --topology exports/ --format json`,
	}, func(w io.Writer, output cmdline.Format, hosts []client.Node, groups []*nodediff.LikeHosts) error {
		if output == cmdline.JSON {
			return report.NodeListJSON(w, hosts, groups)
		}
		return report.NodeList(report.NewPage(w), hosts, groups, time.Now())
	})
}

func newDiffCommand() *cobra.Command {
	return surveyCommand(&cobra.Command{
		Use:   "diff [HOSTS]",
		Short: "Name the odd nodes out, and how they differ",
		Example: `  railyard node diff
  railyard node diff 'gpu[1-16]' --topology exports/`,
	}, func(w io.Writer, output cmdline.Format, _ []client.Node, groups []*nodediff.LikeHosts) error {
		if output == cmdline.JSON {
			return report.NodeDiffJSON(w, groups)
		}
		return report.NodeDiff(report.NewPage(w), groups)
	})
}

// surveyCommand completes a command that reports on the hosts of a server or a
// folder. A folder's bad files are reported after, and do not hide, the good ones.
func surveyCommand(cmd *cobra.Command, write func(io.Writer, cmdline.Format, []client.Node, []*nodediff.LikeHosts) error) *cobra.Command {
	var source sourceFlags
	var output cmdline.Format
	cmdline.AddFormat(cmd, &output, cmdline.Table, cmdline.JSON)
	source.add(cmd)
	source.dumpFlag.add(cmd)
	cmd.Flags().Lookup("root").Hidden = true
	cmd.Flags().Lookup("topology").Usage = "read a folder of <host>.xml files in place of a server"
	cmd.Args = cmdline.Arguments(0, math.MaxInt)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		hosts, err := source.survey(cmd, args)
		if err != nil && len(hosts) == 0 {
			return err
		}
		wrong := map[string][]string{}
		if source.dumps != nil {
			for _, found := range cabling.FaultsOf(hosts, source.fabrics) {
				if found.ID == cabling.Miscabled {
					wrong[found.Host] = append(wrong[found.Host], found.Detail+" "+found.Fix)
				}
			}
		}
		return cmp.Or(write(cmd.OutOrStdout(), output, hosts, nodediff.Group(hosts, wrong)), err)
	}
	return cmd
}

// survey returns the hosts of some lists such as n[1-4], or else all. With an error it may still return some.
func (s *sourceFlags) survey(cmd *cobra.Command, hostLists []string) ([]client.Node, error) {
	wanted, err := cmdline.Hosts(hostLists)
	if err = cmp.Or(err, s.readDumps()); err != nil {
		return nil, err
	}
	if s.isFolder() {
		return s.surveyFolder(cmd, wanted)
	}
	if served, err := s.needServer(); !served {
		return nil, cmp.Or(err, fault.Invalid.Errorf("name a cluster: a server with --server or RAILYARD_SERVER, or a folder of <host>.xml files with --topology DIR"))
	}
	hosts, err := s.nodes(cmd, client.WithAddresses)
	if err != nil || wanted == nil {
		return s.lookUp(hosts), err
	}
	var index topology.HostIndex[string]
	for _, host := range hosts {
		index.Add(host.Name, host.Name)
	}
	var missing []string
	picked := map[string]bool{}
	for _, name := range wanted {
		found := index.Find(name)
		if found == nil {
			missing = append(missing, name)
		}
		for _, registered := range found {
			picked[registered] = true
		}
	}
	if missing != nil {
		err = fault.NotFound.Errorf("not registered: %s; 'railyard node list' shows the hosts that are", report.Hosts(missing))
	}
	return s.lookUp(lists.Where(hosts, func(host client.Node) bool { return picked[host.Name] })), err
}

func (s *sourceFlags) surveyFolder(cmd *cobra.Command, wanted []string) ([]client.Node, error) {
	all, exports, err := openFolder(s.topology)
	if err != nil {
		return nil, err
	}
	if wanted == nil {
		wanted = all
	}
	if s.local, err = s.inProcess(nil); err != nil {
		return nil, err
	}
	result := s.register(cmd, s.local, wanted, exports)
	hosts, err := s.nodes(cmd, client.WithAddresses)
	for i := range hosts {
		hosts[i].UnmatchedRules = nil // a folder may hold only a part of the cluster
	}
	return s.lookUp(hosts), errors.Join(result.err, err)
}
