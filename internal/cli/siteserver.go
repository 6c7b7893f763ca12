package cli

import (
	"cmp"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/client"
	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
	"github.com/railyard-hpc/railyard/internal/node/slurm"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// siteServerTimeout is how long a command waits for a server that the user did not ask for.
const siteServerTimeout = 2 * time.Second

// defaultToSite makes the server of the site's settings file, if it names one, the server of a user who names none.
// The file's other settings are for the hooks, and the environment stays as it is, since a job inherits it.
func (s *serverFlags) defaultToSite() error {
	if s.address() != "" {
		return nil
	}
	settings, err := slurm.ReadSettings(settingsFile(), slurmHost())
	for name, flag := range map[string]*string{
		"RAILYARD_SERVER": &s.server, "RAILYARD_CA": &s.proof.CA, "RAILYARD_CERT": &s.proof.Cert,
		"RAILYARD_KEY": &s.proof.Key, "RAILYARD_MUNGE_SOCKET": &s.proof.MungeSocket,
	} {
		*flag = cmp.Or(*flag, os.Getenv(name), settings[name])
	}
	return err
}

// withSiteServer adds to a reading of this machine what the site's server knows: this host's drains and
// rules, and the other hosts' own hardware. A server that fails costs only a note, as nobody asked for it.
func (s *serverFlags) withSiteServer(cmd *cobra.Command, live client.Source) client.Source {
	gaveUp := false
	giveUpOn := func(err error) {
		if gaveUp = err != nil && !errors.Is(err, fault.NotFound); gaveUp {
			cmdline.Tell(cmd, "note: going on without the server's drains: %v", err)
		}
	}
	if giveUpOn(s.defaultToSite()); s.address() == "" {
		return live
	}
	server := sourceFlags{serverFlags: *s}
	server.timeout = cmp.Or(s.timeout, siteServerTimeout)
	// Listing the cluster costs more than asking for this host, so that waits until another is wanted.
	others := sync.OnceValue(func() (index topology.HostIndex[*client.Node]) {
		all, err := server.nodes(cmd, client.WithAddresses)
		giveUpOn(err)
		for _, node := range all {
			index.Add(node.Name, &node)
		}
		return index
	})
	var warnOfStale sync.Once
	return func(host string) (*topology.Machine, time.Time, error) {
		machine, observedAt, err := live(host)
		switch {
		case gaveUp || err != nil:
		case runsHere(host):
			node, err := ask(cmd, &server, client.Client.Node, thisHost())
			if giveUpOn(err); err == nil {
				machine = new(*machine) // it stands for other hosts too
				machine.Node = machine.Node.WithDecisionsOf(node.Topology)
			}
		default:
			known := others()
			if found := known.Find(host); len(found) == 1 {
				machine, observedAt = &topology.Machine{Node: found[0].Topology, Addresses: found[0].Addresses}, found[0].ObservedAt
				if found[0].Stale {
					// Its LIDs may have gone to other hosts since, which would pass for proof of separate fabrics.
					machine.Addresses = nil
					warnOfStale.Do(func() {
						cmdline.Tell(cmd, "warning: the data of %s is stale, as its agent has stopped reporting; 'railyard node list' shows all such hosts", host)
					})
				}
			}
		}
		return machine, observedAt, err
	}
}
