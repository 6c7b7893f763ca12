package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/client"
	"github.com/railyard-hpc/railyard/internal/registry/store"
	"github.com/railyard-hpc/railyard/internal/registry/store/backup"
	"github.com/railyard-hpc/railyard/internal/registry/store/boltstore"
	"github.com/railyard-hpc/railyard/internal/registry/store/etcdstore"
	"github.com/railyard-hpc/railyard/internal/wire"
	"github.com/railyard-hpc/railyard/placement/fault"
)

type backupFlags struct {
	server string
	proof  client.DialOptions
	store  storeFlags
}

func newBackupCommand() *cobra.Command {
	var f backupFlags
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Write all that a store holds to one file",
		Long: `Write all that a store holds to one file, or with - to standard output.
It asks the running server, which goes on serving. With --store it reads etcd
itself, and with --data the directory of a server that is stopped.`,
		Example: "  railyardd backup /root/railyard.backup",
		Args:    oneFile,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.check(); err != nil {
				return err
			}
			if args[0] == "-" {
				return f.write(cmd.Context(), cmd.OutOrStdout())
			}
			return f.save(cmd.Context(), args[0], cmd.ErrOrStderr())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.server, "server", "", "ask the server at this `ADDR` (default $RAILYARD_SERVER, or "+wire.DefaultAddress+")")
	flags.StringVar(&f.proof.CA, "ca", "", "on TCP, trust the server by the CA in this `FILE`")
	flags.StringVar(&f.proof.Cert, "cert", "", "on TCP, show the admin's certificate in this `FILE`")
	flags.StringVar(&f.proof.Key, "key", "", "the `FILE` of the certificate's key, if it is not in the same one")
	f.store.add(flags)
	flags.Lookup("data").DefValue = ""
	return cmd
}

func oneFile(cmd *cobra.Command, args []string) error {
	if len(args) != 1 || args[0] == "" {
		return fault.Invalid.Errorf("%s needs one file, as in 'railyardd %[1]s railyard.backup'", cmd.Name())
	}
	return nil
}

func (f *backupFlags) direct() bool { return f.store.inEtcd() || f.store.set.Changed("data") }

func (f *backupFlags) check() error {
	if f.direct() && f.server != "" {
		return fault.Invalid.Errorf("--server, --data and --store each name what to back up; give one")
	}
	return f.store.check()
}

// save puts the file in place only when it has been read back whole.
func (f *backupFlags) save(ctx context.Context, path string, stderr io.Writer) error {
	if err := checkReplaceable(path); err != nil {
		return err
	}
	draft, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o600))
	if err != nil {
		return fault.Unavailable.Errorf("cannot write %s: %w; name a file in a directory that this user may write", path, errors.Unwrap(err))
	}
	defer func() { _ = draft.Cleanup() }() // It does nothing once the file is in place.
	if err := f.write(ctx, draft); err != nil {
		return err
	}
	contents, err := checkFromStart(path, draft.File)
	if err != nil {
		return err
	}
	if err := draft.CloseAtomicallyReplace(); err != nil {
		return err
	}
	fmt.Fprintf(stderr, "wrote %v to %s\n", contents, path)
	return nil
}

// checkReplaceable lets only an older backup or an empty file be written over.
func checkReplaceable(path string) error {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil || info.Mode().IsRegular() && info.Size() == 0 {
		return err
	}
	if info.Mode().IsRegular() {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		if backup.Resembles(file) {
			return nil
		}
	}
	return fault.Unsatisfiable.Errorf("%s exists and is not a backup; name another file, or - for standard output", path)
}

func checkFromStart(name string, file *os.File) (backup.Contents, error) {
	return backup.Check(name, io.NewSectionReader(file, 0, 1<<62))
}

func (f *backupFlags) write(ctx context.Context, w io.Writer) error {
	if !f.direct() {
		c, err := client.Dial(cmp.Or(f.server, os.Getenv("RAILYARD_SERVER"), wire.DefaultAddress), f.proof)
		if err != nil {
			return err
		}
		defer c.Close()
		return client.Backup(ctx, c, w)
	}
	from, err := f.openExisting(ctx)
	if err != nil {
		return err
	}
	return errors.Join(backup.Write(ctx, w, store.New(from, store.Retention{})), from.Close())
}

func (f *backupFlags) openExisting(ctx context.Context) (store.Backend, error) {
	if f.store.inEtcd() {
		return etcdstore.OpenExisting(ctx, f.store.etcd)
	}
	if !boltstore.Exists(f.store.data) {
		return nil, fault.NotFound.Errorf("%s holds no store; name the server's --data directory", f.store.data)
	}
	from, err := boltstore.Open(f.store.data)
	if errors.Is(err, boltstore.ErrInUse) {
		return nil, fault.Unavailable.Errorf("a running railyardd is using %s; ask it for the backup, with --server ADDR in place of --data", f.store.data)
	}
	return from, err
}
