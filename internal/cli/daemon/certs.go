package daemon

import (
	"fmt"
	"io"
	"net"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/internal/auth/caller"
	"github.com/railyard-hpc/railyard/internal/auth/certs/issue"
	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
	"github.com/railyard-hpc/railyard/placement/fault"
)

const maxCertificateDays = 3650

type certsFlags struct {
	dir            string
	servers, nodes []string
	users, admins  []string
	days           int
}

func newCertsCommand() *cobra.Command {
	var f certsFlags
	cmd := &cobra.Command{
		Use:   "certs",
		Short: "Make a site's CA, and certificates for its servers, nodes and people",
		Long: `Make a site's CA, unless the folder has one, and the certificates that the
flags ask for. No file is ever replaced: to renew one, move it away first.
It prints the files that it made.`,
		Example: `  railyardd certs --dir /root/railyard-ca --servers head1,head2
  railyardd certs --dir /root/railyard-ca --nodes 'n[1-512]' --admins alice`,
		Args: cmdline.NoArguments,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.make(cmd.OutOrStdout(), cmd.ErrOrStderr()) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.dir, "dir", "", "keep the CA and the certificates in this `DIR`")
	flags.StringArrayVar(&f.servers, "servers", nil, "make server.pem for these `HOSTS`: every name and address by which clients call a server")
	flags.StringArrayVar(&f.nodes, "nodes", nil, "make nodes/HOST.pem for each of these `HOSTS`, such as n[1-512]")
	flags.StringSliceVar(&f.users, "users", nil, "make users/NAME.pem for each of these `NAMES`")
	flags.StringSliceVar(&f.admins, "admins", nil, "make admins/NAME.pem for each of these `NAMES`")
	flags.IntVar(&f.days, "days", 3*365, "let the certificates expire after `N` days")
	return cmd
}

func (f *certsFlags) make(stdout, stderr io.Writer) error {
	if f.dir == "" || len(f.servers)+len(f.nodes)+len(f.users)+len(f.admins) == 0 {
		return fault.Invalid.Errorf("give --dir, and at least one of --servers, --nodes, --users and --admins; see 'railyardd certs --help'")
	}
	if f.days < 1 || f.days > maxCertificateDays {
		return fault.Invalid.Errorf("--days is %d; give 1 to %d", f.days, maxCertificateDays)
	}
	servers, err := serverNames(f.servers)
	if err != nil {
		return err
	}
	holders, err := f.holders()
	if err != nil {
		return err
	}
	authority, err := issue.Open(f.dir)
	if err != nil {
		return err
	}
	defer authority.Close()
	if !authority.Kept {
		fmt.Fprintln(stdout, authority.Path)
	}

	report := func(file issue.File, err error) error {
		if err == nil && file.Kept {
			fmt.Fprintln(stderr, "railyardd: kept", file.Path)
		} else if err == nil {
			fmt.Fprintln(stdout, file.Path)
		}
		return err
	}
	life := time.Duration(f.days) * 24 * time.Hour
	if servers != nil {
		if err := report(authority.Server(servers, life)); err != nil {
			return err
		}
	}
	for _, holder := range holders {
		if err := report(authority.Client(holder, life)); err != nil {
			return err
		}
	}
	return nil
}

func (f *certsFlags) holders() ([]caller.Caller, error) {
	nodes, err := cmdline.Hosts(f.nodes)
	if err != nil {
		return nil, err
	}
	var holders []caller.Caller
	for _, node := range nodes {
		holders = append(holders, caller.Caller{Role: caller.Node, Name: node})
	}
	for i, names := range [][]string{f.users, f.admins} {
		for _, name := range names {
			if name == "" || len(name) > 64 || strings.ContainsFunc(name, func(r rune) bool { return r == '/' || r == ' ' || !unicode.IsPrint(r) }) {
				return nil, fault.Invalid.Errorf("%q cannot name a certificate; give an account's name of up to 64 bytes", name)
			}
			holder := caller.Caller{Role: []caller.Role{caller.User, caller.Admin}[i], Name: name}
			// With its UID, the holder owns the same plans as on the socket and under MUNGE.
			if uid, known := uidOf(name); known {
				holder.UID = &uid
			}
			holders = append(holders, holder)
		}
	}
	return holders, nil
}

// serverNames is cmdline.Hosts for lists that may hold IPv6 addresses too.
func serverNames(lists []string) ([]string, error) {
	var addresses, others []string
	for _, list := range lists {
		for item := range strings.SplitSeq(list, ",") {
			if net.ParseIP(item) != nil {
				addresses = append(addresses, item)
			} else {
				others = append(others, item)
			}
		}
	}
	names, err := cmdline.Hosts(others)
	return append(names, addresses...), err
}
