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
	"github.com/railyard-hpc/railyard/internal/wire/stored"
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
	messages, seen := bufio.NewReader(unzipped), checker{topologies: map[string]bool{}}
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
		entry := store.Entry{Section: store.Section(m.GetKind()), Key: string(m.GetKey()), Value: m.GetValue()}
		entries, err := seen.expand(entry)
		if err != nil {
			return fmt.Errorf("%.64q in its %.20s: %w", entry.Key, entry.Section, err)
		}
		for _, entry := range entries {
			if !yield(entry, nil) {
				return nil
			}
		}
	}
}

// checker lets through only entries that make a store that opens.
type checker struct {
	topologies map[string]bool
	latestPlan string
}

// expand returns the store's entries for one of the file's.
func (c *checker) expand(entry store.Entry) ([]store.Entry, error) {
	if entry.Section != store.Leases {
		return []store.Entry{entry}, c.check(entry)
	}
	lease, err := stored.DecodeLease(entry.Value)
	if err != nil {
		return nil, err
	}
	whole, listing, _, err := store.LeaseEntries(lease)
	return []store.Entry{whole, listing}, err
}

func (c *checker) check(entry store.Entry) (err error) {
	if entry.Key == "" {
		return errors.New("it has no name")
	}
	switch entry.Section {
	case store.Topologies:
		c.topologies[entry.Key] = true
		_, err = stored.DecodeTopology(entry.Value)
	case store.Hosts:
		err = c.checkHost(entry)
	case store.Plans:
		c.latestPlan = entry.Key
	case store.PlanHeaders:
		if _, err = stored.DecodeHeader(entry.Key, entry.Value); entry.Key != c.latestPlan {
			err = errors.New("its plan is missing")
		}
	default:
		err = errors.New("there is no such section")
	}
	return err
}

func (c *checker) checkHost(entry store.Entry) error {
	record, err := stored.DecodeRecord(entry.Key, entry.Value)
	if err == nil && !c.topologies[string(record.Digest[:])] {
		return errors.New("its topology is missing")
	}
	return err
}
