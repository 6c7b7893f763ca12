package rank

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/railyard-hpc/railyard/internal/text/textfile"
)

// Configured returns a getenv that also knows the settings in the files of UCX,
// NCCL and Open MPI. A variable beats those files, so setting one would undo
// what the user or the site wrote there. root is the node's /.
func Configured(getenv func(string) string, root string) func(string) string {
	settings := map[string]string{}
	read := func(prefix string, paths ...string) {
		for _, path := range paths {
			for line := range strings.Lines(readSettings(path)) {
				line, _, _ = strings.Cut(line, "#")
				if name, value, ok := strings.Cut(line, "="); ok {
					settings[prefix+strings.TrimSpace(name)] = strings.TrimSpace(value)
				}
			}
		}
	}
	under := func(variable, name string) string {
		if dir := getenv(variable); dir != "" {
			return filepath.Join(dir, name)
		}
		return ""
	}
	// Each library's files are read the weakest first.
	read("", filepath.Join(root, "etc/ucx/ucx.conf"))
	for _, dir := range filepath.SplitList(getenv("LD_LIBRARY_PATH")) {
		// A UCX from a module has its own etc. The other folders may be many, and on a shared disk.
		if strings.Contains(strings.ToLower(dir), "ucx") {
			read("", filepath.Join(dir, "../etc/ucx/ucx.conf"))
		}
	}
	read("", under("HOME", "ucx.conf"), under("UCX_CONFIG_DIR", "ucx.conf"), "ucx.conf")
	read("", filepath.Join(root, "etc/nccl.conf"), cmp.Or(getenv("NCCL_CONF_FILE"), under("HOME", ".nccl.conf")))
	read("OMPI_MCA_", filepath.Join(root, "etc/openmpi/openmpi-mca-params.conf"),
		under("MPI_HOME", "etc/openmpi-mca-params.conf"), under("OPAL_PREFIX", "etc/openmpi-mca-params.conf"), under("HOME", ".openmpi/mca-params.conf"))
	return func(name string) string { return cmp.Or(getenv(name), settings[name]) }
}

// readSettings returns nothing for a file that is missing, or that could block as a pipe does.
func readSettings(path string) string {
	if path == "" {
		return ""
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	text, _ := textfile.ReadDecoded(path) // the library could not read it either
	return string(text)
}
