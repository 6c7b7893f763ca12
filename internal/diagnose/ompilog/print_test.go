package ompilog_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/internal/diagnose/ompilog"
	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/topology"
)

func TestALargeLogGetsAShortAnswer(t *testing.T) {
	node := machines.New(4, 1, 12)
	machines.AddCard(node, 0, 2, machines.Gen3x8)
	machines.AddCard(node, 1, 2, machines.Gen3x8)
	var text strings.Builder
	for rank := range 384 {
		label := fmt.Sprintf("[n%d:%d]", rank/48, 1000+rank)
		fmt.Fprintf(&text, "%s MCW rank %d bound to socket %d[core %d[hwt 0]]: [B]\n", label, rank, rank%48/12, rank%48)
		fmt.Fprintf(&text, "%s [rank=%d] openib: using port mlx5_0:1\n%[1]s [rank=%[2]d] openib: skipping device mlx5_1; it is too far away\n", label, rank)
	}
	log, err := ompilog.Parse([]byte(text.String()))
	testenv.Must(t, err)
	e, err := ompilog.Explain(t.Context(), log, placement.Job{}, func(string) (*topology.Node, error) { return node, nil })
	testenv.Must(t, err)
	e.Command = strings.Repeat("a context\n", 384)
	var out strings.Builder
	testenv.Must(t, e.Print(report.NewPage(&out)))
	if got := out.String(); strings.Count(got, "\n") > 25 || strings.Count(got, "cannot tell") != 1 || !strings.Contains(got, "railyard run") {
		t.Errorf("want one cause and one fix, in a screenful:\n%s", got)
	}
}

func TestACompressedLogIsCalledSo(t *testing.T) {
	var packed bytes.Buffer
	testenv.Must(t, gzip.NewWriter(&packed).Close())
	if _, err := ompilog.Parse(packed.Bytes()); !strings.Contains(fmt.Sprint(err), "compressed; put 'zcat FILE |' before the same command") {
		t.Errorf("got %v", err)
	}
}
