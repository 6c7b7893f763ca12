package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"os"
	"slices"

	bolt "go.etcd.io/bbolt"
)

// The layout of bbolt's pages, which is fixed by its file format.
const (
	pageHeaderBytes = 16
	metaPages       = 2
	// metaBytes of a meta page are followed by their 64-bit FNV-1a.
	metaBytes = 56
	// Other pages list elements. A branch's has its key's offset and length, and a child's
	// page number. A leaf's has flags, its key's offset, and the lengths of key and value.
	elementBytes = 16
	bucketFlag   = 1
	// A bucket's value starts with a header. If the bucket is small, its one page follows.
	bucketHeaderBytes = 16
	// A page's header has its kind and the number of its elements at these offsets.
	kindAt, countAt = 8, 10
	leafKind        = 2
)

// skeleton reads the pages whose damage bbolt would hide, or follow until memory ends.
type skeleton struct {
	tx       *bolt.Tx
	file     *os.File
	pageSize int
	reached  map[int]bool
	// bulky spares start-up from reading every leaf.
	bulky bool
}

func checkSkeleton(tx *bolt.Tx, buckets []bucket) error {
	file, err := os.Open(tx.DB().Path())
	if err != nil {
		return err
	}
	defer file.Close()
	s := skeleton{tx: tx, file: file, pageSize: tx.DB().Info().PageSize, reached: map[int]bool{}}
	if err := errors.Join(s.checkMetaPages(), s.checkBucket(tx.Cursor().Bucket())); err != nil {
		return err
	}
	return tx.ForEach(func(name []byte, entries *bolt.Bucket) error {
		s.bulky = slices.ContainsFunc(buckets, func(b bucket) bool { return b.bulky && b.name == Kind(name) })
		return s.checkBucket(entries)
	})
}

func (s skeleton) read(page, length int) ([]byte, error) {
	data := make([]byte, length)
	_, err := s.file.ReadAt(data, int64(page)*int64(s.pageSize)+pageHeaderBytes)
	return data, err
}

// checkMetaPages wants both sound. bbolt takes a bad one for a commit that was cut off, and
// falls back to the other. But its contents lie within one sector, which is written whole
// or not at all, so a bad one has decayed, and its commit may have been acknowledged.
func (s skeleton) checkMetaPages() error {
	for page := range metaPages {
		meta, err := s.read(page, metaBytes+8)
		if err != nil {
			return err
		}
		sum := fnv.New64a()
		sum.Write(meta[:metaBytes])
		if sum.Sum64() != binary.NativeEndian.Uint64(meta[metaBytes:]) {
			return errors.New("the header of one of its last two commits has a wrong checksum")
		}
	}
	return nil
}

func (s skeleton) checkBucket(bucket *bolt.Bucket) error {
	// A small bucket has no page of its own.
	if bucket.Root() == 0 {
		return nil
	}
	return s.checkLevel([]int{int(bucket.Root())})
}

// checkLevel goes down the branch pages. All leaves are on one level, so in a bulky bucket it reads just one of each branch's.
func (s skeleton) checkLevel(pages []int) error {
	for _, id := range pages {
		if id < metaPages || id >= int(s.tx.Size())/s.pageSize || s.reached[id] {
			return fmt.Errorf("its index leads astray, to page %d", id)
		}
		s.reached[id] = true
	}
	for i, id := range pages {
		page, err := s.tx.Page(id)
		switch {
		case err != nil:
			return err
		case page.Type == "leaf":
			if err := s.checkLeaf(page.ID, page.Count, page.OverflowCount+1); err != nil || s.bulky && i == 0 {
				return err
			}
			continue
		case page.Type != "branch" || page.Count == 0:
			return fmt.Errorf("page %d is no part of an index", id)
		}
		elements, err := s.read(id, page.Count*elementBytes)
		if err != nil {
			return err
		}
		if numberAt(elements, 0) != len(elements) {
			return garbled(id)
		}
		children := make([]int, page.Count)
		for i := range children {
			children[i] = int(binary.NativeEndian.Uint64(elements[i*elementBytes+elementBytes/2:]))
		}
		if err := s.checkLevel(children); err != nil {
			return err
		}
	}
	return nil
}

// checkLeaf also checks the small buckets within a leaf, which bbolt copies at whatever length they claim.
func (s skeleton) checkLeaf(id, count, pages int) error {
	elements, err := s.read(id, max(count, 1)*elementBytes)
	if err != nil {
		return err
	}
	buckets, end, sound := entriesOf(elements, count)
	if !sound || end > min(pages*s.pageSize, int(s.tx.Size())) {
		return garbled(id)
	}
	if buckets == nil {
		return nil
	}
	data, err := s.read(id, end)
	if err != nil {
		return err
	}
	for _, value := range buckets {
		if !soundBucket(data[value.start:value.end]) {
			return garbled(id)
		}
	}
	return nil
}

type span struct{ start, end int }

// entriesOf finds where a leaf's buckets are and where its last entry ends. The leaf is sound if its entries
// follow its elements without a gap. With too low a count, the last would be lost and every checksum still hold.
func entriesOf(elements []byte, count int) (buckets []span, end int, sound bool) {
	end = count * elementBytes
	if len(elements) < end || count == 0 && len(elements) >= elementBytes && numberAt(elements, 4) != 0 {
		return nil, 0, false
	}
	for at := 0; at < count*elementBytes; at += elementBytes {
		if at+numberAt(elements, at+4) != end {
			return nil, 0, false
		}
		start := end + numberAt(elements, at+8)
		if end = start + numberAt(elements, at+12); numberAt(elements, at)&bucketFlag != 0 {
			buckets = append(buckets, span{start, end})
		}
	}
	return buckets, end, true
}

func soundBucket(value []byte) bool {
	if len(value) < bucketHeaderBytes+pageHeaderBytes {
		return len(value) == bucketHeaderBytes && binary.NativeEndian.Uint64(value) != 0
	}
	page := value[bucketHeaderBytes:]
	buckets, end, sound := entriesOf(page[pageHeaderBytes:], int(binary.NativeEndian.Uint16(page[countAt:])))
	return sound && buckets == nil && pageHeaderBytes+end == len(page) && binary.NativeEndian.Uint16(page[kindAt:]) == leafKind
}

func numberAt(data []byte, offset int) int { return int(binary.NativeEndian.Uint32(data[offset:])) }

func garbled(page int) error {
	return fmt.Errorf("page %d does not hold the entries that it lists", page)
}
