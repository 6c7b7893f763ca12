package cli

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/spf13/cobra"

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

func readStdin(cmd *cobra.Command) ([]byte, error) {
	data, err := textfile.ReadAll(cmd.InOrStdin())
	if err != nil {
		return nil, fmt.Errorf("standard input: %w", err)
	}
	return data, nil
}
