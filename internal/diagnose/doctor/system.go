package doctor

import (
	"cmp"
	"math"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/internal/discover/sysfs"
	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/internal/text/textfile"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// System is what the checks need of one machine beyond its topology.
type System struct {
	sysfs.Settings
	// Saved is set for a capture, of which nothing below is known.
	Saved bool
	// Lockable is this process's limit on locked memory, which may be infinite.
	Lockable *report.Bytes
	// SlurmHooks is set when Slurm's TaskProlog calls railyard, and Pyxis when Slurm loads that plugin for containers.
	SlurmHooks, Pyxis bool
	TaskProlog        string
	// Mounted holds the host's paths that containers have.
	Mounted []string
}

// ReadSystem reads the machine under root, whose topology is node. root is "/" for the live one.
func ReadSystem(root string, node *topology.Node) (*System, error) {
	settings, err := sysfs.ReadSettings(root, node)
	if err != nil {
		return nil, err
	}
	s := &System{Settings: *settings, Saved: filepath.Clean(root) != "/"}
	if s.Saved {
		return s, nil
	}
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) == nil {
		s.Lockable = new(report.Bytes(limit.Cur))
		if limit.Cur == unix.RLIM_INFINITY {
			*s.Lockable = report.Bytes(math.Inf(1))
		}
	}
	s.readSlurm(cmp.Or(os.Getenv("ENROOT_SYSCONF_PATH"), "/etc/enroot"), os.Getenv("SLURM_CONF"), "/etc/slurm/slurm.conf", "/run/slurm/conf/slurm.conf")
	return s, nil
}

const maxIncludes = 4

// readSlurm goes by the first slurm.conf that has any setting.
func (s *System) readSlurm(enrootDir string, configs ...string) {
	for _, config := range configs {
		settings := map[string]string{}
		for _, fields := range configLines(config) {
			key, value, _ := strings.Cut(strings.Join(fields, ""), "=")
			settings[strings.ToLower(key)] = strings.Trim(value, `"`)
		}
		if len(settings) == 0 {
			continue
		}
		s.TaskProlog = settings["taskprolog"]
		script, _ := textfile.Read(s.TaskProlog) // its name may still tell
		s.SlurmHooks = strings.Contains(s.TaskProlog+string(script), "railyard")
		s.Pyxis, s.Mounted = loadsPyxis(beside(config, cmp.Or(settings["plugstackconfig"], "plugstack.conf")), maxIncludes), enrootMounts(enrootDir)
		return
	}
}
