// Package textfile reads text as people save it, up to a limit.
package textfile

import (
	"fmt"
	"io"
	"os"

	"github.com/railyard-hpc/railyard/internal/text/charset"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// MaxBytes is the size of the largest file that railyard reads.
const MaxBytes = 64 << 20

// Read returns the bytes of a file as they are.
func Read(path string) ([]byte, error) {
	// os.ReadFile is quicker, as it sizes its buffer once, but it has no limit. Files under /proc give no size.
	if info, err := os.Stat(path); err == nil && info.Size() > 0 && info.Size() <= MaxBytes && info.Mode().IsRegular() {
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, fault.BadInput.Errorf("%w", err)
		}
		return data, nil
	}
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
	data, err := io.ReadAll(io.LimitReader(r, MaxBytes+1))
	switch {
	case err != nil:
		return nil, fault.BadInput.Errorf("%w", err)
	case len(data) > MaxBytes:
		return nil, fault.TooLarge.Errorf("larger than the limit of %d MiB; check that it is the right file", MaxBytes>>20)
	}
	return data, nil
}
