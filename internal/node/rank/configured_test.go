package rank_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/railyard-hpc/railyard/internal/node/rank"
	"github.com/railyard-hpc/railyard/internal/testenv"
)

// Whatever else a library's file holds, its last word on the devices is heard.
func FuzzConfigured(f *testing.F) {
	f.Add("UCX_NET_DEVICES=mlx5_0:1 # old\r\n[section]\n=")
	home := f.TempDir()
	f.Fuzz(func(t *testing.T, before string) {
		testenv.Must(t, os.WriteFile(filepath.Join(home, "ucx.conf"), []byte("\n"+before+"\n UCX_NET_DEVICES = mlx5_1:1\r\n"), 0o600))
		getenv := rank.Configured(func(name string) string { return map[string]string{"HOME": home}[name] }, home)
		if got := getenv("UCX_NET_DEVICES"); got != "mlx5_1:1" {
			t.Errorf("read %q", got)
		}
	})
}
