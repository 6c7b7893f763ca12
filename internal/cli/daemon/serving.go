package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/internal/auth/certs"
	"github.com/railyard-hpc/railyard/internal/cli/cmdline"
	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/wire"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/site"
	"github.com/railyard-hpc/railyard/server"
)

// servingFlags say where the server listens, whom it trusts, what it keeps, and what it tells of itself.
type servingFlags struct {
	listen            []string
	site, metrics     string
	ca, cert, key     string
	admins, agents    []string
	access            server.Access
	store             storeFlags
	retention         time.Duration
	userMiB, totalMiB uint32
	logFormat         cmdline.Format
	logLevel          slog.Level
}

func (f *servingFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&f.listen, "listen", []string{wire.DefaultAddress}, "serve at this `ADDR`, unix://PATH or HOST:PORT; repeat it for several")
	flags.StringVar(&f.site, "site", "", "apply this site `FILE` to every node "+cmdline.SiteFileDefault)
	flags.StringVar(&f.cert, "cert", certs.DefaultServer, "on TCP, show the certificate in this `FILE`")
	flags.StringVar(&f.key, "key", "", "the `FILE` of the certificate's key, if it is not in the same one")
	flags.StringVar(&f.ca, "ca", "", "take the client certificates that the CA in this `FILE` signed (default "+certs.DefaultCA+" if it exists)")
	flags.StringSliceVar(&f.admins, "admins", nil, "make these `USERS` admins, on the socket and under MUNGE")
	flags.StringSliceVar(&f.agents, "agent-users", nil, "let these `USERS` speak for the node that they call from, as root may")
	flags.StringVar(&f.access.MungeSocket, "munge-socket", "", "reach munged at this `PATH` (default MUNGE's own)")
	flags.BoolVar(&f.access.NoMunge, "no-munge", false, "on TCP, take only client certificates")
	flags.StringVar(&f.metrics, "metrics", "", "serve Prometheus metrics to anyone at `HOST:PORT`, under /metrics")
	cmdline.AddChoice(cmd, &f.logFormat, "log-format", "FORMAT", "how to write the log", cmdline.Text, cmdline.JSON)
	flags.TextVar(&f.logLevel, "log-level", slog.LevelInfo, "log from this `LEVEL` up: debug, info, warn or error")
	f.store.add(flags)
	flags.DurationVar(&f.retention, "retention", registry.DefaultRetention, "keep a plan for this `TIME`, and a Slurm job for as long after its end")
	flags.Uint32Var(&f.userMiB, "user-quota", 64, "keep this many `MiB` of each user's plans, and as many of their ended jobs")
	flags.Uint32Var(&f.totalMiB, "total-quota", 256, "keep this many `MiB` of plans in all, and as many of ended jobs")
}

func (f *servingFlags) logger(w io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: f.logLevel}
	if f.logFormat == cmdline.JSON {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}

func (f *servingFlags) addresses() ([]wire.Address, error) {
	return wire.ParseAddresses(strings.Join(f.listen, ","))
}

// serverOptions checks the flags and reads the files that they name.
func (f *servingFlags) serverOptions() (options server.Options, err error) {
	if err := f.store.check(); err != nil {
		return options, err
	}
	switch _, _, err := net.SplitHostPort(f.metrics); {
	case f.metrics != "" && err != nil:
		return options, fault.Invalid.Errorf("--metrics %q is not an address; write HOST:PORT, such as localhost:9443", f.metrics)
	case f.retention <= 0:
		return options, fault.Invalid.Errorf("--retention is %v; give a time above 0, such as 720h", f.retention)
	case f.userMiB == 0 || f.totalMiB == 0:
		return options, fault.Invalid.Errorf("a quota of 0 would keep no plan; give --user-quota and --total-quota at least 1 MiB")
	}
	options = server.Options{
		Data: f.store.data, Etcd: server.Etcd(f.store.etcd), Access: f.access,
		Retention: f.retention, UserQuota: int64(f.userMiB) << 20, TotalQuota: int64(f.totalMiB) << 20,
	}
	if options.Access.Admins, err = uidsOf(f.admins); err != nil {
		return options, err
	}
	if options.Access.Agents, err = uidsOf(f.agents); err != nil {
		return options, err
	}
	options.Site, options.TLS, err = f.readFiles()
	return options, err
}

// readFiles reads what a reload reads again.
func (f *servingFlags) readFiles() (*site.Site, *server.TLS, error) {
	certificates, err := f.readTLS()
	if err != nil {
		return nil, nil, err
	}
	rules, err := cmdline.ReadSite(f.site)
	return rules, certificates, err
}

// readTLS returns nil for a server that does not listen on TCP.
func (f *servingFlags) readTLS() (*server.TLS, error) {
	addresses, err := f.addresses()
	tcp := slices.IndexFunc(addresses, wire.Address.IsTCP)
	if tcp < 0 {
		return nil, err
	}
	var settings server.TLS
	if settings.Certificate, err = certs.ReadPair(f.cert, f.key); err != nil {
		return nil, fmt.Errorf("serving at %s needs TLS: %w", addresses[tcp], err)
	}
	// A site whose callers all use MUNGE may have its server's certificate from elsewhere, and no CA.
	if _, err := os.Stat(certs.DefaultCA); f.ca == "" && !f.access.NoMunge && errors.Is(err, fs.ErrNotExist) {
		return &settings, nil
	}
	settings.ClientCAs, err = certs.ReadCAs(cmp.Or(f.ca, certs.DefaultCA))
	return &settings, err
}

func uidsOf(users []string) ([]uint32, error) {
	uids := make([]uint32, len(users))
	for i, user := range users {
		var known bool
		if uids[i], known = uidOf(user); !known {
			return nil, fault.Invalid.Errorf("this host has no user %q; check the spelling, or give the UID", user)
		}
	}
	return uids, nil
}

// uidOf takes a name or a number. It asks id(1), since without cgo package user misses LDAP's accounts.
func uidOf(user string) (_ uint32, known bool) {
	uid, err := strconv.ParseUint(user, 10, 32)
	if err != nil && user != "" {
		out, _ := exec.Command("id", "-u", "--", user).Output() // A failure prints no number.
		uid, err = strconv.ParseUint(strings.TrimSpace(string(out)), 10, 32)
	}
	return uint32(uid), err == nil
}
