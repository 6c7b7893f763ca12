package cli

import (
	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/client"
	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
	"github.com/railyard-hpc/railyard/placement/site"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// siteFlag names the file of the site's corrections.
type siteFlag struct{ site string }

func (s *siteFlag) add(cmd *cobra.Command) {
	cmd.Flags().Var(parsed(&s.site, "FILE", notEmpty), "site", "apply this site file "+cmdline.SiteFileDefault)
}

// path is empty when the site has no file.
func (s *siteFlag) path() string { return cmdline.SiteFile(s.site) }

// inProcess returns a client that plans in this process, by the site's rules. hosts may be nil.
func (s *siteFlag) inProcess(hosts client.Source) (client.Client, error) {
	rules, err := s.rules()
	if err != nil {
		return nil, err
	}
	return client.InProcess(client.InProcessOptions{Source: hosts, Site: rules}), nil
}

// rules is nil when the site has no file.
func (s *siteFlag) rules() (*site.Site, error) { return cmdline.ReadSite(s.site) }

// apply returns a host's node with the site's rules applied.
func (s *siteFlag) apply(host string, node *topology.Node) (*topology.Node, error) {
	rules, err := s.rules()
	if err != nil {
		return nil, err
	}
	return rules.Apply(host, node)
}
