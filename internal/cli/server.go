package cli

import (
	"cmp"
	"context"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/client"
	"github.com/railyard-hpc/railyard/internal/auth/certs"
	"github.com/railyard-hpc/railyard/internal/node/slurm"
	"github.com/railyard-hpc/railyard/internal/wire"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// serverFlags say which server to call, and how long to wait for it.
type serverFlags struct {
	server  string
	timeout time.Duration
	proof   client.DialOptions
	opened  client.Client
}

func (s *serverFlags) add(cmd *cobra.Command) {
	cmd.Flags().Var(parsed(&s.server, "ADDR", notEmpty), "server", "call the server at unix://PATH or HOST:PORT; with commas, the first that answers (default $RAILYARD_SERVER, or the one in "+slurm.DefaultSettingsFile+")")
	cmd.Flags().Var(parsed(&s.proof.CA, "FILE", notEmpty), "ca", "trust the server by this CA (default $RAILYARD_CA, or "+certs.DefaultCA+")")
	cmd.Flags().Var(parsed(&s.proof.Cert, "FILE", notEmpty), "cert", "prove who calls by this certificate (default $RAILYARD_CERT, an installed one, or else MUNGE)")
	cmd.Flags().Var(parsed(&s.proof.Key, "FILE", notEmpty), "key", "the certificate's key, if it is not in the same file (default $RAILYARD_KEY)")
	cmd.Flags().Var(parsed(&s.timeout, "TIME", parseTimeout), "timeout", "give up on a call after this long, such as 300ms (default 30s for a server)")
}

const defaultTimeout = 30 * time.Second

// address is empty when no server is named.
func (s *serverFlags) address() string { return cmp.Or(s.server, os.Getenv("RAILYARD_SERVER")) }

// bounded returns the context for one call.
func (s *serverFlags) bounded(cmd *cobra.Command) (context.Context, context.CancelFunc) {
	return context.WithTimeout(cmd.Context(), cmp.Or(s.timeout, defaultTimeout))
}

// dial returns a client of the server. The caller closes it.
func (s *serverFlags) dial() (client.Client, error) {
	if err := s.defaultToSite(); err != nil {
		return nil, err
	}
	if s.address() == "" {
		return nil, fault.Invalid.Errorf("this needs a server; name it with --server or RAILYARD_SERVER, as HOST:PORT or, on its own host, %s", wire.DefaultAddress)
	}
	return client.Dial(s.address(), s.proof)
}

// open is dial for a connection that all of a command's calls share, and that ends with the command.
func (s *serverFlags) open(cmd *cobra.Command) (_ client.Client, err error) {
	if s.opened == nil {
		if s.opened, err = s.dial(); err == nil {
			context.AfterFunc(cmd.Context(), func() { s.opened.Close() })
		}
	}
	return s.opened, err
}

// callee is the flags of a server, or of any source.
type callee interface {
	open(*cobra.Command) (client.Client, error)
	bounded(*cobra.Command) (context.Context, context.CancelFunc)
}

// ask makes one call within --timeout, as in ask(cmd, source, client.Client.Node, "n1").
func ask[Question, Answer any](cmd *cobra.Command, whom callee, call func(client.Client, context.Context, Question) (Answer, error), q Question) (none Answer, _ error) {
	c, err := whom.open(cmd)
	if err != nil {
		return none, err
	}
	ctx, cancel := whom.bounded(cmd)
	defer cancel()
	return call(c, ctx, q)
}
