package rank_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/railyard-hpc/railyard/internal/node/rank"
	"github.com/railyard-hpc/railyard/internal/testenv"
)

// Whatever else a library's file holds, the last list of devices counts.
func FuzzConfigured(f *testing.F) {
	f.Add("UCX_NET_DEVICES=mlx5_0:1 # old\r\n[section]\n=")
	home := f.TempDir()
	f.Fuzz(func(t *testing.T, before string) {
		testenv.Must(t, os.WriteFile(filepath.Join(home, "ucx.conf"), []byte("\n"+before+"\n[last]\n UCX_NET_DEVICES = mlx5_1:1\r\n"), 0o600))
		getenv := rank.Configured(func(name string) string { return map[string]string{"HOME": home}[name] }, home)
		if got := getenv("UCX_NET_DEVICES"); got != "mlx5_1:1" {
			t.Errorf("read %q", got)
		}
	})
}

func TestOnlySectionsForThisMachineApply(t *testing.T) {
	root := t.TempDir()
	for name, text := range map[string]string{
		"proc/cpuinfo": "processor\t: 0\nvendor_id\t: AuthenticAMD\n",
		"sys/devices/virtual/dmi/id/product_name": "PowerEdge XE9680\n",
		"etc/ucx/ucx.conf": "UCX_TOP=y\n[Vera Rubin]\nCPU model=Vera\nUCX_MODEL=y\n[AMD]\nCPU vendor=amd\nUCX_AMD=y\n" +
			"[Intel]\nCPU vendor=Intel\nProduct name=*\nUCX_INTEL=y\n[Dell]\nProduct name = PowerEdge*\nUCX_DELL=y\n[DGX]\nProduct name=DGX*\nUCX_DGX=y\n[plain]\nUCX_PLAIN=y\n",
	} {
		testenv.Must(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o700))
		testenv.Must(t, os.WriteFile(filepath.Join(root, name), []byte(text), 0o600))
	}
	getenv := rank.Configured(func(string) string { return "" }, root)
	for name, want := range map[string]string{"TOP": "y", "MODEL": "", "AMD": "y", "INTEL": "", "DELL": "y", "DGX": "", "PLAIN": "y"} {
		if got := getenv("UCX_" + name); got != want {
			t.Errorf("UCX_%s is %q, want %q", name, got, want)
		}
	}
}

func TestAnOpenMPIOfItsOwnIgnoresTheSystemsFile(t *testing.T) {
	root := t.TempDir()
	for name, text := range map[string]string{"etc/openmpi/openmpi-mca-params.conf": "btl = ^uct", "opt/etc/openmpi-mca-params.conf": "btl = ^tcp"} {
		testenv.Must(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o700))
		testenv.Must(t, os.WriteFile(filepath.Join(root, name), []byte(text), 0o600))
	}
	for lib, want := range map[string]string{"": "^uct", "/usr/lib/x86_64-linux-gnu": "^uct", root + "/opt/lib": "^tcp"} {
		getenv := rank.Configured(func(name string) string { return map[string]string{"OMPI_LIBDIR_LOC": lib}[name] }, root)
		if got := getenv("OMPI_MCA_btl"); got != want {
			t.Errorf("installed in %q: btl is %q, want %q", lib, got, want)
		}
	}
}
