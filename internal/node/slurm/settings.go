package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/hashicorp/go-envparse"

	"github.com/railyard-hpc/railyard/internal/text/textfile"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// DefaultSettingsFile stands in for the environment that hooks lack. systemd reads it as an EnvironmentFile.
const DefaultSettingsFile = "/etc/railyard/railyard.env"

// ReadSettings returns a file's settings by name. As in slurm.conf, %n stands for the node's name. A missing file has none.
func ReadSettings(path, host string) (map[string]string, error) {
	data, err := textfile.ReadDecoded(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the settings: %w", err)
	}
	settings, err := envparse.Parse(strings.NewReader(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))))
	if err != nil {
		return nil, fault.BadInput.Errorf("%s: %w; write a NAME=value on each line", path, err)
	}
	for name, value := range settings {
		settings[name] = strings.ReplaceAll(value, "%n", host)
	}
	// The certificate is the node's. Users who may not read its key prove who they are by their own, or by MUNGE.
	if key, err := os.Open(cmp.Or(settings["RAILYARD_KEY"], settings["RAILYARD_CERT"])); err == nil {
		key.Close()
	} else if errors.Is(err, fs.ErrPermission) {
		delete(settings, "RAILYARD_CERT")
		delete(settings, "RAILYARD_KEY")
	}
	return settings, nil
}

// LoadSettings sets the RAILYARD_ variables of a file that are not set already.
// A name that looks mistyped comes back as a warning, and the other settings hold.
func LoadSettings(path, host string) (warning, err error) {
	settings, err := ReadSettings(path, host)
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if looksMistyped(name) {
			warning = cmp.Or(warning, fault.BadInput.Errorf("%s sets %.40s, which is no setting; the settings are RAILYARD_ followed by %s", path, name, settingNames))
		} else if strings.HasPrefix(name, "RAILYARD_") && os.Getenv(name) == "" {
			err = errors.Join(err, os.Setenv(name, settings[name]))
		}
	}
	return warning, err
}

const settingNames = "SERVER, CA, CERT, KEY, MUNGE_SOCKET, SITE, STATE_DIR, RETENTION, ROOT, POLICY, PORTS_PER_RANK, REMOTE_FACTOR, MPI, AGENT_FLAGS"

// looksMistyped is true for RAILYARD_POLCY, RALYARD_POLICY and POLICY. It is false for GOGC, which systemd may pass to the agent.
func looksMistyped(name string) bool {
	known := func(word string) bool { return slices.Contains(strings.Split(settingNames, ", "), word) }
	if rest, ours := strings.CutPrefix(name, "RAILYARD_"); ours {
		return !known(rest)
	}
	upper := strings.ToUpper(name)
	_, rest, _ := strings.Cut(upper, "_")
	return strings.HasPrefix(upper, "RAILYARD") || known(upper) || known(rest)
}
