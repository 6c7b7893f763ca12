package backup

import (
	"bufio"
	"compress/gzip"
	"errors"
	"fmt"
	"io"

	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/railyard-hpc/railyard/internal/registry/store"
	"github.com/railyard-hpc/railyard/internal/text/phrase"
	"github.com/railyard-hpc/railyard/placement/fault"
	storev1 "github.com/railyard-hpc/railyard/proto/railyard/store/v1"
)

// maxEntryBytes keeps a damaged length from taking all memory. No plan that large can be sent to a client.
const maxEntryBytes = 1 << 30

// Read returns the entries of a backup. name is for messages. The checksum comes
// last, so no entry may be relied on until all have been read without an error.
func Read(name string, r io.Reader) store.Entries {
	return func(yield func(store.Entry, error) bool) {
		in := bufio.NewReader(r)
		if err := checkFirstLine(name, in); err != nil {
			yield(store.Entry{}, err)
			return
		}
		switch err := readEntries(in, yield); {
		case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
			yield(store.Entry{}, fault.BadInput.Errorf("%s is cut short; copy it again, or use another backup", name))
		case err != nil:
			yield(store.Entry{}, fault.BadInput.Errorf("%s is damaged (%w); copy it again, or use another backup", name, err))
		}
	}
}

// Contents counts the entries of each section.
type Contents map[store.Section]int

// Counting counts entries as they pass.
func (c Contents) Counting(entries store.Entries) store.Entries {
	return func(yield func(store.Entry, error) bool) {
		for entry, err := range entries {
			c[entry.Section]++
			if !yield(entry, err) {
				return
			}
		}
	}
}

func (c Contents) String() string {
	return phrase.List([]string{phrase.Count(c[store.Hosts], "node"), phrase.Count(c[store.Plans], "plan"), phrase.Count(c[store.Leases], "lease")})
}

// Resembles reports whether a file begins as a backup that this release reads.
func Resembles(r io.Reader) bool { return checkFirstLine("", bufio.NewReader(r)) == nil }

// Check reads a backup to its end.
func Check(name string, r io.Reader) (Contents, error) {
	contents := Contents{}
	for _, err := range contents.Counting(Read(name, r)) {
		if err != nil {
			return nil, err
		}
	}
	return contents, nil
}

func checkFirstLine(name string, in *bufio.Reader) error {
	line, err := in.ReadSlice('\n')
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull) {
		return fault.BadInput.Errorf("cannot read %s: %w", name, err)
	}
	var version int
	_, _ = fmt.Sscanf(string(line), firstLine, &version) // The line is compared next.
	switch {
	case version < 1 || string(line) != fmt.Sprintf(firstLine, version):
		return fault.BadInput.Errorf("%s is not a backup; give a file that 'railyardd backup' wrote", name)
	case version > store.FormatVersion:
		return store.NewerFormat(name, version)
	}
	return nil
}

func readEntries(in io.Reader, yield func(store.Entry, error) bool) error {
	unzipped, err := gzip.NewReader(in)
	if err != nil {
		return err
	}
	messages, index := bufio.NewReader(unzipped), store.NewIndex()
	for {
		if _, err := messages.Peek(1); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		var m storev1.BackupEntry
		if err := (protodelim.UnmarshalOptions{MaxSize: maxEntryBytes}).UnmarshalFrom(messages, &m); err != nil {
			return err
		}
		entries, err := index.Import(store.Entry{Section: store.Section(m.GetKind()), Key: string(m.GetKey()), Value: m.GetValue()})
		if err != nil {
			return err
		}
		for _, entry := range entries {
			if !yield(entry, nil) {
				return nil
			}
		}
	}
}
