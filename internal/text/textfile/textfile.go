// Package textfile reads text as people save it, up to a limit.
package textfile

import (
	"bytes"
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
	size, known := regularSize(r)
	if !known {
		// A buffer that had to grow would cost a large stream several times its size, so it gets all the room
		// at once. A small one, such as /dev/null for a site file, must not: that starts the garbage collector.
		const smallStream = 1 << 20
		start, err := io.ReadAll(io.LimitReader(r, smallStream))
		if err != nil {
			return nil, fault.BadInput.Errorf("%w", err)
		}
		if len(start) < smallStream {
			return start, nil
		}
		size, r = MaxBytes, io.MultiReader(bytes.NewReader(start), r)
	}
	if size > MaxBytes {
		return nil, tooLarge()
	}
	text := bytes.NewBuffer(make([]byte, 0, size+1+bytes.MinRead))
	if _, err := text.ReadFrom(io.LimitReader(r, MaxBytes+1)); err != nil {
		return nil, fault.BadInput.Errorf("%w", err)
	}
	if text.Len() > MaxBytes {
		return nil, tooLarge()
	}
	return text.Bytes(), nil
}

func regularSize(r io.Reader) (size int64, known bool) {
	if file, ok := r.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return info.Size(), true
		}
	}
	return 0, false
}

func tooLarge() error {
	return fault.TooLarge.Errorf("larger than the limit of %d MiB; check that it is the right file", MaxBytes>>20)
}
