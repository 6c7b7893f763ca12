//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
)

// standInPerftest meets its peer through a file in the bench's folder. A flow has 1000 MiB/s, 700 if its sender runs
// on another socket than its card, and at most 500 if the file slow names one of its devices. The file hang stops one.
const standInPerftest = `#!/bin/sh
cd "${0%/bin/*}"; echo $$ >>pids
read -r host </proc/sys/kernel/hostname
while [ $# != 0 ]; do
  case $1 in -d) device=$2;; -p) tcp=$2;; left|right) peer=$1;; 127.0.0.1) peer=$host;; esac; shift
done
if [ -z "$peer" ]; then echo $host/$device >listening.$$; mv listening.$$ $host.$tcp
  while [ -e $host.$tcp ]; do sleep 0.05; done; exit
fi
read -r other 2>/dev/null <$peer.$tcp || { echo "Couldn't connect to $peer:$tcp" >&2; exit 1; }
if grep -qs -e $host/$device -e $other hang; then touch hanging; exec sleep 600; fi
rm $peer.$tcp
speed=1000
taskset -cp $$ | grep -q ": $(cat near.$device)\$" || speed=700
! grep -qs -e $host/$device -e $other slow || speed=500
echo " #bytes #iterations BW peak[MB/sec] BW average[MB/sec] MsgRate[Mpps]"
echo " 65536 $((speed * 32)) 0.00 $speed.00 0.016000"
`

const probeFirstPorts = "railyard probe --topology node.xml --include mlx4_0:1,mlx4_1:1 "

func (b *bench) standInForPerftest() {
	b.write("bin/ib_write_bw", standInPerftest)
	for i, core := range twoCores(b.T) {
		b.write(fmt.Sprint("near.mlx4_", i), strings.TrimSpace(b.run("sh", "-c", "taskset -c "+core.String()+" sh -c 'taskset -cp $$' | sed 's/.*: //'")))
	}
}

// expectNoPerftest fails if one of the stand-ins outlives railyard for long.
func (b *bench) expectNoPerftest() {
	b.Helper()
	for pid := range strings.FieldsSeq(b.read(b.path("pids"))) {
		b.await("process "+pid+" to end", func() bool {
			stat, err := os.ReadFile("/proc/" + pid + "/stat")
			return err != nil || strings.Contains(string(stat), ") Z ")
		})
	}
}

// interruptProbe ends a probe that hangs, long before its deadline would.
func (b *bench) interruptProbe(hosts string, signal syscall.Signal) {
	b.Helper()
	_ = os.Remove(b.path("hanging")) // there may be none
	b.write("hang", b.hostName()+"/mlx4_0")
	probe := b.start(words(probeFirstPorts + "--deadline 10m " + hosts)...)
	b.await("a flow to hang", func() bool { _, err := os.Stat(b.path("hanging")); return err == nil })
	b.must(probe.Process.Signal(signal))
	b.expectNoPerftest()
	if err := probe.Wait(); err == nil {
		b.Errorf("the probe succeeded after %v", signal)
	}
}

func TestProbeThroughTheLauncher(t *testing.T) {
	eachLibrary(t, func(b *bench) {
		b.makeHosts()
		b.expectProbe("-H right,left")
	})
}

func TestProbeThroughSrun(t *testing.T) {
	t.Parallel()
	b := newBench(t, library{})
	b.startSlurm()
	b.expectProbe("-H right,left --launcher srun")
}

// expectProbe measures the hosts right and left, of which the first has a slow port, and then interrupts two probes.
func (b *bench) expectProbe(hosts string) {
	b.standInForPerftest()
	b.write("slow", "right/mlx4_0")
	var got struct {
		Ports []struct {
			Host, Name string
			Gbps       float64
			Slow       bool
		}
		Fabrics      [][]string
		RemoteFactor float64 `json:"remote_factor"`
		Problems     []string
	}
	b.must(json.Unmarshal([]byte(b.run(words(probeFirstPorts+hosts+" --format json")...)), &got))
	const want = "{[{right mlx4_0:1 4.19 true} {right mlx4_1:1 8.39 false} {left mlx4_0:1 8.39 false} {left mlx4_1:1 8.39 false}] " +
		"[[right/mlx4_0:1 right/mlx4_1:1 left/mlx4_0:1 left/mlx4_1:1]] 0.7 []}"
	if fmt.Sprint(got) != want {
		b.Errorf("got  %v\nwant %s", got, want)
	}
	b.interruptProbe(hosts, syscall.SIGTERM)
	b.interruptProbe(hosts, syscall.SIGKILL)
}

func TestProbeOnThisHost(t *testing.T) {
	t.Parallel()
	b := newBench(t, library{})
	b.run("sh", "-c", `mkdir bare; for program in railyard env sh timeout taskset sleep tr grep; do ln -s "$(command -v $program)" bare; done`)
	if _, stderr, status := b.try(words("PATH=" + b.path("bare") + " " + probeFirstPorts)...); status != 1 || !strings.Contains(stderr, "apt install perftest") {
		t.Errorf("without perftest: exit status %d\n%s", status, stderr)
	}

	b.standInForPerftest()
	b.write("site.toml", b.run(words(probeFirstPorts+"--format toml")...))
	plan := b.run(words("railyard plan --topology node.xml --site site.toml -np 1")...)
	if !strings.Contains(strings.Join(strings.Fields(plan), " "), "rests on the remote factor 0.7 from site.toml") {
		t.Errorf("the plan does not rest on\n%s\n%s", b.read(b.path("site.toml")), plan)
	}

	b.write("hang", b.hostName()+"/mlx4_0")
	if _, stderr, status := b.try(words(probeFirstPorts + "--deadline 2s")...); status != 1 || !strings.Contains(stderr, "ib_write_bw failed between all ports") {
		t.Errorf("when perftest hangs: exit status %d\n%s", status, stderr)
	}
	b.expectNoPerftest()
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGHUP, syscall.SIGKILL} {
		b.interruptProbe("", signal)
	}
}
