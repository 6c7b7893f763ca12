package slurm

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/hashicorp/go-envparse"

	"github.com/railyard-hpc/railyard/internal/text/textfile"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// DefaultSettingsFile stands in for the environment that hooks lack. systemd reads it as an EnvironmentFile.
const DefaultSettingsFile = "/etc/railyard/railyard.env"

// LoadSettings sets the RAILYARD_ variables of a file that are not set already.
// As in slurm.conf, %n stands for the node's name. A missing file sets nothing.
func LoadSettings(path, host string) error {
	data, err := textfile.ReadDecoded(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("cannot read the settings: %w", err)
	}
	settings, err := envparse.Parse(strings.NewReader(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))))
	if err != nil {
		return fault.BadInput.Errorf("%s: %w; write a NAME=value on each line", path, err)
	}
	for name, value := range settings {
		if strings.HasPrefix(name, "RAILYARD_") && os.Getenv(name) == "" {
			err = errors.Join(err, os.Setenv(name, strings.ReplaceAll(value, "%n", host)))
		}
	}
	return err
}
