package ibdiag_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/internal/discover/ibdiag"
	"github.com/railyard-hpc/railyard/internal/discover/sysfs"
	"github.com/railyard-hpc/railyard/internal/discover/sysfs/sysfstest"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/placement/topology"
)

const master = "echo sminfo: sm lid 1 sm guid 0x2c90300000011, activity count 9 priority 0 state 3 SMINFO_MASTER"

// node is a host of two ports, with scripts for infiniband-diags' programs. The real ones run in package e2e.
type node struct {
	*testing.T
	*sysfstest.Tree
	dir string
}

func newNode(t *testing.T, sminfo string) node {
	n := node{t, sysfstest.Bare(t, 2, 1), t.TempDir()}
	n.AddGPURails(0, sysfstest.NIC{Name: "mlx5_0"}, sysfstest.NIC{Name: "mlx5_1"})
	n.Write("dev/infiniband/umad0", "")
	t.Setenv("PATH", n.dir+":"+os.Getenv("PATH"))
	for name, script := range map[string]string{
		"sminfo":   "echo >>" + n.dir + "/calls; " + sminfo,
		"smpquery": `printf '# Node info\nSystemGuid:....0x0000000000000001\nGuid:....0x0002c90300000020\nLocalPort:....7\nNode Description:....leaf-%s\n' $2`,
	} {
		testenv.Must(t, os.WriteFile(filepath.Join(n.dir, name), []byte("#!/bin/sh\n"+script+"\n"), 0o755))
	}
	return n
}

func (n node) asker() *ibdiag.Asker {
	return &ibdiag.Asker{Root: n.Root, File: filepath.Join(n.dir, "kept")}
}

func (n node) read() *topology.Machine {
	machine, err := sysfs.Read(n.Root)
	testenv.Must(n.T, err)
	return machine
}

// learn does what a new process would, and returns the last port's fabric and how often sminfo has run.
func (n node) learn(limit time.Duration) (fabric topology.Fabric, calls int, err error) {
	machine := n.read()
	err = n.asker().Learn(n.Context(), machine, limit)
	lines, _ := os.ReadFile(filepath.Join(n.dir, "calls"))
	return machine.Node.Ports()[1].Fabric, len(lines), err
}

func TestACaptureGetsNoAnswersFromThisMachinesFabric(t *testing.T) {
	n := newNode(t, master)
	n.Remove("dev/infiniband")
	if fabric, calls, err := n.learn(time.Minute); calls != 0 || fabric.ManagerGUID != "" || err == nil || !strings.Contains(err.Error(), "capture") {
		t.Errorf("got %v, %v and %d calls", fabric, err, calls)
	}
}

func TestTheFabricIsAskedOnceForEachChange(t *testing.T) {
	n := newNode(t, master)
	for i, change := range [][2]string{{"rate", "400 Gb/sec"}, {"sm_lid", "0x7"}, {"counters/link_downed", "9"}} {
		n.WritePort("mlx5_0:1", change[0], change[1])
		stale := n.read()
		if n.asker().Recall(stale); stale.Node.Ports()[1].Fabric.ManagerGUID != "" && change[0] == "sm_lid" {
			t.Errorf("an answer outlived a change of %s", change[0])
		}
		for range 2 {
			if fabric, calls, err := n.learn(time.Minute); err != nil || fabric.ManagerGUID != "0002:c903:0000:0011" || calls != 2*(i+1) {
				t.Errorf("after a change of %s: got %v, %v and %d calls", change[0], fabric, err, calls)
			}
		}
	}
	machine := n.read()
	n.asker().Recall(machine)
	if got := machine.Addresses[1].Leaf; got != (topology.Leaf{GUID: "0002:c903:0000:0020", Name: "leaf-mlx5_1", Port: 7}) {
		t.Errorf("got the leaf %v", got)
	}
}

func TestWithoutAnAnswerTheFabricStaysUnknown(t *testing.T) {
	for sminfo, want := range map[string]string{
		"sleep 5":                         "sminfo did not answer in time",
		"echo iberror: failed >&2; false": "sminfo failed",
		strings.Replace(master, "3 SMINFO_MASTER", "2 SMINFO_STANDBY", 1): "SMINFO_STANDBY",
	} {
		n, start := newNode(t, sminfo), time.Now()
		for range 2 {
			if fabric, calls, err := n.learn(time.Second); fabric.ManagerGUID != "" || calls != 2 || !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("%s: got %v, %v and %d calls", sminfo, fabric, err, calls)
			}
		}
		if took := time.Since(start); took > 4*time.Second {
			t.Errorf("%s: it took %s", sminfo, took)
		}
	}
}

func TestWhoCanWaitLongerAsksAgainAtOnce(t *testing.T) {
	n := newNode(t, "sleep 0.1; "+master)
	for _, limit := range []time.Duration{time.Millisecond, time.Minute} {
		if _, _, err := n.learn(limit); (err == nil) != (limit == time.Minute) {
			t.Errorf("within %s: got %v", limit, err)
		}
	}
}

func TestPartitionKeys(t *testing.T) {
	n := newNode(t, master)
	for table, want := range map[string]string{"0xffff 0x0000 0x0000": "ffff", "0x7fff 0x0000 0x8012": "8012", "0x8001 0x8000 0xffff": "8001,ffff", "0x7fff 0x0000 0x0000": ""} {
		for i, key := range strings.Fields(table) {
			n.WritePort("mlx5_1:1", fmt.Sprint("pkeys/", i), key)
		}
		// Limited members do not reach each other, whoever their manager is.
		if fabric, _, err := n.learn(time.Minute); fabric.Partitions != want || (fabric.ManagerGUID == "") != (want == "") {
			t.Errorf("%s: got %+v and %v", table, fabric, err)
		}
	}
}
