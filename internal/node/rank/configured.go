package rank

import (
	"cmp"
	"io"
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
			skipping := false
			for line := range strings.Lines(readSettings(path)) {
				line, _, _ = strings.Cut(line, "#")
				name, value, assigns := strings.Cut(line, "=")
				name, value = strings.TrimSpace(name), strings.TrimSpace(value)
				if strings.HasPrefix(name, "[") {
					skipping = false
				} else if skipping = skipping || filtersOut(root, name, value); assigns && !skipping {
					settings[prefix+name] = value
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
	openMPI := filepath.Join(root, "etc/openmpi/openmpi-mca-params.conf")
	// Open MPI 5's mpirun says where it is installed. Only the system's own reads /etc.
	if lib := getenv("OMPI_LIBDIR_LOC"); lib != "" && !strings.HasPrefix(lib, "/usr/lib") {
		openMPI = filepath.Join(lib, "../etc/openmpi-mca-params.conf")
	}
	read("OMPI_MCA_", openMPI,
		under("MPI_HOME", "etc/openmpi-mca-params.conf"), under("OPAL_PREFIX", "etc/openmpi-mca-params.conf"), under("HOME", ".openmpi/mca-params.conf"))
	return func(name string) string { return cmp.Or(getenv(name), settings[name]) }
}

// filtersOut reports whether a line of ucx.conf, such as "CPU vendor=AMD", says that the rest
// of its section is for other machines. UCX's names for CPU models come from a table of its
// own, so a section for one model is taken to be for another.
func filtersOut(root, name, pattern string) bool {
	var actual string
	switch name {
	case "CPU model":
	case "CPU vendor":
		actual = cpuVendor(root)
	case "Product name":
		actual = strings.TrimSpace(readSettings(filepath.Join(root, "sys/devices/virtual/dmi/id/product_name")))
	default:
		return false
	}
	// In UCX's patterns * matches a slash too.
	plain := strings.NewReplacer("/", " ")
	matches, _ := filepath.Match(plain.Replace(strings.ToLower(pattern)), plain.Replace(strings.ToLower(actual))) // a bad pattern matches nothing
	return !matches
}

// cpuVendor reads only the start of cpuinfo, as the whole is slow to produce on a large machine.
func cpuVendor(root string) string {
	file, err := os.Open(filepath.Join(root, "proc/cpuinfo"))
	if err != nil {
		return ""
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, 256)) // what was read may do
	for id, vendor := range map[string]string{"GenuineIntel": "Intel", "AuthenticAMD": "AMD"} {
		if strings.Contains(string(start), id) {
			return vendor
		}
	}
	return ""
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
