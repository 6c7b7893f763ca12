// Package textfile reads text as people save it, up to a limit.
package textfile

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/railyard-hpc/railyard/internal/text/charset"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// MaxBytes is the size of the largest file that railyard reads.
const MaxBytes = 64 << 20

// Read returns the bytes of a file as they are.
func Read(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fault.BadInput.Errorf("%w", err)
	}
	defer file.Close()
	data, err := ReadAll(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return data, nil
}

// ReadDecoded is Read for a caller that does not decode the text itself.
func ReadDecoded(path string) ([]byte, error) {
	data, err := Read(path)
	if err != nil {
		return nil, err
	}
	return charset.Decode(data)
}

// ReadAll is Read for an open file, such as standard input.
func ReadAll(r io.Reader) ([]byte, error) {
	// Parts are joined only at the end, so endless input costs no more memory than the limit.
	var parts [][]byte
	total, next := 0, 4<<10
	if file, ok := r.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Size() > MaxBytes {
			return nil, tooLarge()
		} else if err == nil {
			next += int(info.Size())
		}
	}
	for ; total <= MaxBytes; next = total {
		room := min(next, MaxBytes+1-total)
		part := bytes.NewBuffer(make([]byte, 0, room+bytes.MinRead))
		if _, err := part.ReadFrom(io.LimitReader(r, int64(room))); err != nil {
			return nil, fault.BadInput.Errorf("%w", err)
		}
		parts, total = append(parts, part.Bytes()), total+part.Len()
		switch {
		case part.Len() == room:
		case len(parts) == 1:
			return parts[0], nil
		default:
			return slices.Concat(parts...), nil
		}
	}
	return nil, tooLarge()
}

func tooLarge() error {
	return fault.TooLarge.Errorf("larger than the limit of %d MiB; check that it is the right file", MaxBytes>>20)
}
