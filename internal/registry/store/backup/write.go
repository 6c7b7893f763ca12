// Package backup writes a store's contents as one file, and reads them back for any kind of store.
//
// The file is the line "railyard backup VERSION", then a gzip stream of
// length-prefixed BackupEntry messages. gzip ends with a checksum and a length,
// so a file that is damaged or cut short does not read to its end.
package backup

import (
	"cmp"
	"compress/gzip"
	"context"
	"fmt"
	"io"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/registry/store"
	"github.com/railyard-hpc/railyard/internal/wire/stored"
	storev1 "github.com/railyard-hpc/railyard/proto/railyard/store/v1"
)

const firstLine = "railyard backup %d\n"

// Write writes a backup of a store, which may be in use.
func Write(ctx context.Context, w io.Writer, from store.Store) error {
	snapshot, err := from.Snapshot(ctx)
	if err != nil {
		return err
	}
	if _, err := fmt.Fprintf(w, firstLine, store.FormatVersion); err != nil {
		return err
	}
	// It is closed only on success, so that a backup that failed lacks its end.
	zipped, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // The level is valid.
	out := entryWriter{zipped}
	if err := out.records(snapshot.Records); err != nil {
		return err
	}
	if err := out.plans(ctx, snapshot); err != nil {
		return err
	}
	if err := out.leases(ctx, snapshot); err != nil {
		return err
	}
	return zipped.Close()
}

type entryWriter struct{ to io.Writer }

func (w entryWriter) entry(section store.Section, key string, value []byte) error {
	_, err := protodelim.MarshalTo(w.to, &storev1.BackupEntry{Kind: string(section), Key: []byte(key), Value: value})
	return err
}

func encoded[T any](w entryWriter, section store.Section, key string, value T, encode func(T) ([]byte, error)) error {
	data, err := encode(value)
	if err != nil {
		return err
	}
	return w.entry(section, key, data)
}

func (w entryWriter) records(records []*registry.Record) error {
	written := map[registry.Digest]bool{}
	for _, record := range records {
		if !written[record.Digest] {
			written[record.Digest] = true
			if err := encoded(w, store.Topologies, string(record.Digest[:]), record.Topology, stored.EncodeTopology); err != nil {
				return err
			}
		}
		if err := encoded(w, store.Hosts, record.Name, record, stored.EncodeRecord); err != nil {
			return err
		}
	}
	return nil
}

func (w entryWriter) plans(ctx context.Context, snapshot *store.Snapshot) error {
	ids := make([]string, len(snapshot.Plans))
	for i, header := range snapshot.Plans {
		ids[i] = header.ID
	}
	return readEach(ctx, snapshot, store.Plans, ids, func(i int, data []byte) error {
		if err := w.entry(store.Plans, ids[i], data); err != nil {
			return err
		}
		return encoded(w, store.PlanHeaders, ids[i], snapshot.Plans[i], stored.EncodeHeader)
	})
}

// leases leaves out their listings, which Read makes again.
func (w entryWriter) leases(ctx context.Context, snapshot *store.Snapshot) error {
	return readEach(ctx, snapshot, store.Leases, snapshot.Leases, func(i int, data []byte) error {
		return w.entry(store.Leases, snapshot.Leases[i], data)
	})
}

// readEach visits the values that are still there, in order. It reads several at once, as each may be a round trip.
func readEach(ctx context.Context, snapshot *store.Snapshot, section store.Section, ids []string, visit func(i int, data []byte) error) error {
	const together = 16
	for start := 0; start < len(ids); start += together {
		values := make([][]byte, min(together, len(ids)-start))
		var reads errgroup.Group
		for i := range values {
			reads.Go(func() (err error) {
				values[i], err = snapshot.Read(ctx, section, ids[start+i])
				return err
			})
		}
		if err := cmp.Or(reads.Wait(), ctx.Err()); err != nil {
			return err
		}
		for i, data := range values {
			if data == nil {
				continue
			}
			if err := visit(start+i, data); err != nil {
				return err
			}
		}
	}
	return nil
}
