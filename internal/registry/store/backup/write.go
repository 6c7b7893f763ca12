// Package backup writes a store's contents as one file, and reads them back for any kind of store.
//
// The file is the line "railyard backup VERSION", then a gzip stream of
// length-prefixed BackupEntry messages. gzip ends with a checksum and a length,
// so a file that is damaged or cut short does not read to its end.
package backup

import (
	"compress/gzip"
	"context"
	"fmt"
	"io"

	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/railyard-hpc/railyard/internal/registry/store"
	storev1 "github.com/railyard-hpc/railyard/proto/railyard/store/v1"
)

const firstLine = "railyard backup %d\n"

// Write writes a backup of a store, which may be in use.
func Write(ctx context.Context, w io.Writer, from *store.Store) error {
	if _, err := fmt.Fprintf(w, firstLine, store.FormatVersion); err != nil {
		return err
	}
	// It is closed only on success, so that a backup that failed lacks its end.
	zipped, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // The level is valid.
	err := from.Export(ctx, func(entries ...store.Entry) error {
		for _, e := range entries {
			if _, err := protodelim.MarshalTo(zipped, &storev1.BackupEntry{Kind: string(e.Section), Key: []byte(e.Key), Value: e.Value}); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return zipped.Close()
}
