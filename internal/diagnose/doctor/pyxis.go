package doctor

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/internal/text/textfile"
)

// pyxis finds a TaskProlog that containers lack. Slurm runs it inside them, and fails the task if it is missing.
func pyxis(s *Subject) Finding {
	switch {
	case s.System == nil || s.System.Saved:
		return Skipped.because("Only the node itself shows how Slurm is set up; run doctor there.")
	case !s.System.SlurmHooks && len(s.withCards) == 0:
		return s.noDevice()
	case !s.System.SlurmHooks:
		return OK.because("No slurm.conf of this machine has a TaskProlog that calls railyard.")
	case !s.System.Pyxis:
		return OK.because("Slurm does not load pyxis, so the TaskProlog runs on the host.")
	}
	hook := s.System.TaskProlog
	if slices.ContainsFunc(s.System.Mounted, func(mount string) bool { return strings.HasPrefix(hook+"/", strings.TrimSuffix(mount, "/")+"/") }) {
		return OK.because("enroot mounts the TaskProlog %s in every container.", hook)
	}
	return Warn.because("Slurm loads pyxis, and enroot does not mount the TaskProlog %s, so every task in a container will fail.", hook).
		fixedBy("Install railyard's enroot.fstab as /etc/enroot/mounts.d/50-railyard.fstab, with a line for that path. " +
			"Or take TaskProlog out of slurm.conf, and start programs with 'srun railyard exec'.")
}

// enrootMounts returns the paths that enroot makes appear in every container.
func enrootMounts(enrootDir string) (paths []string) {
	tables, _ := filepath.Glob(filepath.Join(enrootDir, "mounts.d/*.fstab"))
	for _, table := range tables {
		for _, fields := range configLines(table) {
			// A line of one word mounts a path onto itself.
			paths = append(paths, fields[min(1, len(fields)-1)])
		}
	}
	return paths
}

// loadsPyxis looks in the plugin list, and in what it includes down to a depth.
func loadsPyxis(plugstack string, depth int) bool {
	return depth > 0 && slices.ContainsFunc(configLines(plugstack), func(fields []string) bool {
		if len(fields) < 2 {
			return false
		}
		if fields[0] != "include" {
			return strings.Contains(filepath.Base(fields[1]), "pyxis")
		}
		included, _ := filepath.Glob(beside(plugstack, fields[1]))
		return slices.ContainsFunc(included, func(path string) bool { return loadsPyxis(path, depth-1) })
	})
}

// beside resolves a path that a configuration file gives.
func beside(config, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(config), path)
}

// configLines returns the words of each line that has any outside a comment, and nothing for a file that cannot be read.
func configLines(path string) [][]string {
	text, _ := textfile.Read(path)
	var lines [][]string
	for line := range strings.Lines(string(text)) {
		line, _, _ = strings.Cut(line, "#")
		if fields := strings.Fields(line); len(fields) > 0 {
			lines = append(lines, fields)
		}
	}
	return lines
}
