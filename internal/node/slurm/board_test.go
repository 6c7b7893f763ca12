package slurm

import (
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/client"
	"github.com/railyard-hpc/railyard/internal/discover/sysfs"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/placement/topology"
)

func TestAPrologKeepsTheRegisteredBoard(t *testing.T) {
	ctx, server := t.Context(), client.InProcess(client.InProcessOptions{})
	machine, err := sysfs.Read(newHost(t, "n1", twoRails()).Root)
	testenv.Must(t, err)
	withBoard := *machine
	withBoard.Board = topology.Board{Product: "R760", BIOS: "2.1"}
	_, err = server.Register(ctx, "by-hand", &withBoard)
	testenv.Must(t, oneLine(err, server.Report(ctx, "by-agent", &withBoard, time.Hour)))
	for _, host := range []string{"by-hand", "by-agent"} {
		_, err := register(ctx, server, host, new(*machine))
		testenv.Must(t, err)
		if node, err := server.Node(ctx, host); err != nil || node.Board.BIOS != "2.1" {
			t.Errorf("%s is now %+v (%v)", host, node, err)
		}
	}
}
