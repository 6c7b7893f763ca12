package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/internal/discover/ibdiag/ibdiagtest"
	"github.com/railyard-hpc/railyard/internal/discover/sysfs/sysfstest"
	"github.com/railyard-hpc/railyard/internal/testenv"
)

func TestADumpIsEvidence(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("RAILYARD_STATE_DIR", dir)
	write := func(name, text string) { testenv.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644)) }
	tree := sysfstest.Bare(t, 2, 2)
	tree.AddGPURails(0, sysfstest.NIC{Name: "mlx5_0"}, sysfstest.NIC{Name: "mlx5_1"})
	model, err := os.ReadFile(tree.XML())
	testenv.Must(t, err)
	// n3 has its cables swapped.
	var net ibdiagtest.Net
	for h, leaves := range []string{"ab", "ab", "ba", "ab"} {
		export := string(model)
		for card := range 2 {
			guid := net.Plug(fmt.Sprint("n", h+1, " mlx5_", card), leaves[card:card+1], "4xNDR")
			export = strings.ReplaceAll(export, fmt.Sprintf("0200:00ff:fe00:%04x", card+1), guid)
		}
		write(fmt.Sprint("n", h+1, ".xml"), strings.ReplaceAll(export, `LID" value="0x6`, fmt.Sprintf(`LID" value="0x%d`, h+1)))
	}
	write("planes", net.Ports())
	net.Trunk("a", "b", "4xNDR")
	write("joined", net.Dump())
	write("cut", net.Dump()[:900])

	const job = " --hosts n[1-4] -np 8 --bind-to core --map-by ppr:1:socket"
	for _, c := range []struct {
		command      string
		status       int
		has, hasNone string
	}{
		{"plan --topology @" + job, 0, "assumes", "dump"},
		{"plan --topology @ --fabric @/joined" + job, 0, "mlx5_1:1", "assumes"},
		{"explain --topology @ --fabric @/joined --rank 4 --device mlx5_1" + job, 0, "reaches mlx5_0:1, as both are in the dump joined.", "assumes"},
		{"explain --topology @ --fabric @/joined --rank 4 --device mlx5_1" + job, 0, "The cable of mlx5_1:1 goes to port 3 of the leaf a.", "assumes"},
		{"explain --topology @/n1.xml --fabric @/joined --rank 4 --device mlx5_1" + job, 0, "port 3 of the leaf a.", "assumes"},
		{"explain --topology @ --fabric @/planes --rank 4 --device mlx5_0" + job, 0, "in the dump planes#2", "chosen mlx5_0"},
		{"doctor --topology @ --fabric @/joined", 0, "Swap the cables in b port 3 and a port 3.", "site file does not say"},
		{"doctor --topology @/n1.xml --fabric @/planes", 0, "no cable joins the two", "Swap"},
		{"node diff --topology @ --fabric @/planes", 0, "n3", "n2 differs"},
		{"node diff --topology @ --fabric @/joined", 0, "Swap the cables in b port 3 and a port 3.", "n2 differs"},
		{"fabric @/joined --format svg", 1, `class="dead"`, "no link"},
		{"fabric @/cut", 1, "cut: line ", "switches"},
		{"node diff --topology @ --fabric @/cut", 1, "cut: line ", "n1"},
		{"doctor --topology @ --fabric @/cut", 1, "cut: line ", "port-state"},
		{"plan --server unix://@/socket --fabric @/joined", 2, "drop --fabric", "no server"},
	} {
		var out strings.Builder
		status := Run(t.Context(), strings.Fields(strings.ReplaceAll(c.command, "@", dir)), nil, &out, &out)
		if said := strings.Join(strings.Fields(out.String()), " "); status != c.status || !strings.Contains(said, c.has) || strings.Contains(said, c.hasNone) {
			t.Errorf("%s: exit status %d\n%s", c.command, status, &out)
		}
	}
}
