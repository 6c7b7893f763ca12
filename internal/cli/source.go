package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/client"
	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// sourceFlags say where a command learns about hosts: from this machine, from files or from a server.
type sourceFlags struct {
	machineFlags
	serverFlags
	siteFlag
	dumpFlag
	// standIn, if set, takes the place of this machine and of the server.
	standIn client.Source
}

func (s *sourceFlags) add(cmd *cobra.Command) {
	s.machineFlags.add(cmd)
	s.serverFlags.add(cmd)
	s.siteFlag.add(cmd)
	cmdline.EitherOr(cmd, "topology", "server")
	cmdline.EitherOr(cmd, "root", "server")
}

// remote reports whether a server is the source. Files on the command line win over RAILYARD_SERVER.
func (s *sourceFlags) remote() bool { return s.standIn == nil && s.isLive() && s.address() != "" }

// open returns a client that knows the source's hosts. The caller closes it.
func (s *sourceFlags) open(cmd *cobra.Command) (client.Client, error) {
	if s.standIn != nil {
		return s.inProcessWithDumps(s.standIn)
	}
	if !s.remote() {
		hosts, err := s.hostSource(cmd)
		if err != nil {
			return nil, err
		}
		return s.inProcessWithDumps(hosts)
	}
	if s.site != "" {
		return nil, fault.Invalid.Errorf("the server at %s applies its own site file; drop --site, or plan from --topology or --root", s.address())
	}
	return s.dial()
}

// bounded returns the context for one call. Work in this process cannot hang, so only --timeout bounds it.
func (s *sourceFlags) bounded(cmd *cobra.Command) (context.Context, context.CancelFunc) {
	if !s.remote() && s.timeout == 0 {
		return context.WithCancel(cmd.Context())
	}
	return s.serverFlags.bounded(cmd)
}

// defaultHost is this host, unless the source is a folder that lacks it.
func (s *sourceFlags) defaultHost(howToName string) (string, error) {
	if !s.isFolder() {
		return thisHost(), nil
	}
	hosts, err := folder(s.topology).hosts()
	if err != nil || slices.ContainsFunc(hosts, isThisHost) {
		return thisHost(), err
	}
	return "", fault.Invalid.Errorf("%s has no export of this host (%s); %s: it has %.200s", s.topology, thisHost(), howToName, report.Hosts(hosts))
}
