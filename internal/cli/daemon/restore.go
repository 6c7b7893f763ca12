package daemon

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/internal/registry/store/backup"
	"github.com/railyard-hpc/railyard/internal/registry/store/boltstore"
	"github.com/railyard-hpc/railyard/internal/registry/store/etcdstore"
	"github.com/railyard-hpc/railyard/placement/fault"
)

func newRestoreCommand() *cobra.Command {
	var to storeFlags
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Fill an empty store from a backup",
		Long:  "Fill an empty store from a backup, which may be of either kind of store.\nFor - it reads standard input.",
		Example: `  railyardd restore /root/railyard.backup --data /var/lib/railyard
  railyardd backup - | railyardd restore - --store etcd://localhost:2379`,
		Args: oneFile,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := to.check(); err != nil {
				return err
			}
			if args[0] == "-" {
				return to.restore(cmd.Context(), "standard input", cmd.InOrStdin(), cmd.ErrOrStderr())
			}
			file, err := openBackup(args[0])
			if err != nil {
				return err
			}
			defer file.Close()
			return to.restore(cmd.Context(), args[0], file, cmd.ErrOrStderr())
		},
	}
	to.add(cmd.Flags())
	return cmd
}

// openBackup reads through a file that can be read twice, so that a bad one is refused before the store is touched.
func openBackup(path string) (*os.File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fault.BadInput.Errorf("cannot read the backup: %w", err)
	}
	info, err := file.Stat()
	if err == nil && info.Mode()&os.ModeNamedPipe == 0 {
		_, err = checkFromStart(path, file)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

func (f *storeFlags) restore(ctx context.Context, name string, from io.Reader, stderr io.Writer) (err error) {
	contents := backup.Contents{}
	entries := contents.Counting(backup.Read(name, from))
	if f.inEtcd() {
		err = etcdstore.Restore(ctx, f.etcd, entries)
	} else {
		err = boltstore.Restore(ctx, f.data, entries)
	}
	if err == nil {
		fmt.Fprintf(stderr, "restored %v to %v\n", contents, f)
	}
	return err
}
