package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/railyard-hpc/railyard/internal/text/textfile"
)

// parseFile parses a text file, and names it in errors.
func parseFile[T any](path string, parse func([]byte) (T, error)) (value T, err error) {
	data, err := textfile.Read(path)
	if err != nil {
		return value, ifMissing(err, "check the path")
	}
	if value, err = parse(data); err != nil {
		return value, fmt.Errorf("%s: %w", path, err)
	}
	return value, nil
}

// ifMissing adds the way out to the error of a file that is not there.
func ifMissing(err error, wayOut string) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w; %s", err, wayOut)
	}
	return err
}

// parseInput is parseFile that takes - for stdin, unless that is nil.
func parseInput[T any](path string, stdin io.Reader, parse func([]byte) (T, error)) (value T, err error) {
	if path != "-" || stdin == nil {
		return parseFile(path, parse)
	}
	data, err := textfile.ReadAll(stdin)
	if err == nil {
		value, err = parse(data)
	}
	if err != nil {
		return value, fmt.Errorf("standard input: %w", err)
	}
	return value, nil
}
