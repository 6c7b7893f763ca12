package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/client"
	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// sourceFlags say where a command learns about hosts: from this machine, from files or from a server.
type sourceFlags struct {
	machineFlags
	serverFlags
	siteFlag
	dumpFlag
	// local is the planner in this process, once there is one. It takes the place of any server.
	local client.Client
}

func (s *sourceFlags) add(cmd *cobra.Command) {
	s.machineFlags.add(cmd)
	s.serverFlags.add(cmd)
	s.siteFlag.add(cmd)
	cmdline.EitherOr(cmd, "topology", "server")
	cmdline.EitherOr(cmd, "root", "server")
}

// remote reports whether a server is the source. Files on the command line win over RAILYARD_SERVER.
func (s *sourceFlags) remote() bool { return s.local == nil && s.isLive() && s.address() != "" }

// open returns a client that knows the source's hosts. Files are read only the first time.
func (s *sourceFlags) open(cmd *cobra.Command) (client.Client, error) {
	switch {
	case s.local != nil:
		return s.local, nil
	case s.remote() && s.site != "":
		return nil, fault.Invalid.Errorf("the server at %s applies its own site file; drop --site, or plan from --topology or --root", s.address())
	case s.remote():
		return s.serverFlags.open(cmd)
	}
	hosts, err := s.hostSource(cmd)
	if err != nil {
		return nil, err
	}
	if s.isLive() {
		hosts = s.withSiteServer(cmd, hosts)
	}
	err = s.use(hosts)
	return s.local, err
}

// needServer is for a question that only a server can answer. It reports whether one is the source, which may be the site's.
func (s *sourceFlags) needServer() (bool, error) {
	err := s.defaultToSite()
	return s.remote(), err
}

// use makes these hosts the source, with the site's rules and what the dumps say of their ports.
func (s *sourceFlags) use(hosts client.Source) (err error) {
	if err = s.readDumps(); err == nil {
		s.local, err = s.inProcess(s.withDumps(hosts))
	}
	return err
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
	hosts, _, err := openFolder(s.topology)
	if err != nil || slices.ContainsFunc(hosts, isThisHost) {
		return thisHost(), err
	}
	return "", fault.Invalid.Errorf("%s has no export of this host (%s); %s: it has %.200s", s.topology, thisHost(), howToName, report.Hosts(hosts))
}

// topologies returns a function that looks a host up. After a few hosts it asks a
// server for all, as one list, with like nodes once, costs less than many calls.
func (s *sourceFlags) topologies(cmd *cobra.Command) func(host string) (*topology.Node, error) {
	var listed topology.HostIndex[*topology.Node]
	known := map[string]*topology.Node{}
	return func(host string) (*topology.Node, error) {
		if known[host] != nil {
			return known[host], nil
		}
		if len(known) == callsAtOnce && s.remote() {
			all, err := s.nodes(cmd)
			if err != nil {
				return nil, err
			}
			for _, node := range all {
				listed.Add(node.Name, node.Topology)
			}
		}
		if found := listed.Find(host); len(found) == 1 {
			known[host] = found[0]
			return found[0], nil
		}
		found, err := ask(cmd, s, client.Client.Node, host)
		if err != nil {
			return nil, err
		}
		known[host] = found.Topology
		return found.Topology, nil
	}
}

// nodes lists the hosts that are registered.
func (s *sourceFlags) nodes(cmd *cobra.Command, options ...client.ListOption) ([]client.Node, error) {
	return ask(cmd, s, func(c client.Client, ctx context.Context, _ any) ([]client.Node, error) {
		return c.Nodes(ctx, options...)
	}, nil)
}

// hardware returns the topology of each host.
func (s *sourceFlags) hardware(cmd *cobra.Command, hosts []mapping.Host) (_ []*topology.Node, err error) {
	nodes, lookUp := make([]*topology.Node, len(hosts)), s.topologies(cmd)
	for i, host := range hosts {
		if nodes[i], err = lookUp(host.Name); err != nil {
			return nil, err
		}
	}
	return nodes, nil
}
