//go:build linux

package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/internal/discover/hwloc"
	"github.com/railyard-hpc/railyard/internal/discover/ibdiag/ibdiagtest"
	"github.com/railyard-hpc/railyard/internal/discover/sysfs/sysfstest"
	"github.com/railyard-hpc/railyard/internal/testenv"
)

// simulated is a cluster without a site file, whose hosts' mlx4_0 and mlx4_1 are on a fabric in ibsim.
// The subnet managers and infiniband-diags' programs are the real ones. It uses only unix sockets.
type simulated struct {
	*slurmCluster
	net   ibdiagtest.Net
	guids map[string]string
	// preload goes before a program that is to use the simulator.
	preload string
}

// newSimulated takes the leaves of each host's two cards, such as "a b". The hosts after left and right are not Slurm's.
func newSimulated(t *testing.T, trunks bool, leaves ...string) *simulated {
	testenv.Program(t, "ibsim", "ibsim-utils")
	testenv.Program(t, "opensm", "opensm")
	testenv.Program(t, "sminfo", "infiniband-diags")
	shims, _ := filepath.Glob("/usr/lib/*/umad2sim/libumad2sim.so")
	if shims == nil {
		testenv.Missing(t, "there is no libumad2sim.so; install libumad2sim0")
	}
	s := &simulated{slurmCluster: newCluster(t, library{}), guids: map[string]string{}}
	s.preload = fmt.Sprintf("IBSIM_SOCKNAME=%s LD_PRELOAD=%s", filepath.Base(s.dir), shims[0])
	s.must(s.server.Process.Kill())
	_ = s.server.Wait() // it was killed
	s.write("site.toml", "")
	s.restartServer()

	for _, leaf := range []string{"a", "b"} {
		s.net.Plug("manager-"+leaf+" mlx5_0", leaf, "4xQDR")
	}
	if trunks {
		s.net.Trunk("a", "b", "4xQDR")
	}
	machine, err := hwloc.Parse([]byte(s.read(s.path("node.xml"))))
	s.must(err)
	for h, host := range []string{"left", "right", "n3", "n4"}[:len(leaves)] {
		if s.trees[host] == nil {
			s.trees[host] = sysfstest.New(t, machine)
			s.must(os.Symlink(s.trees[host].Root, s.path("root-"+host)))
			s.must(os.Symlink("socket", s.path(host+".socket")))
		}
		s.trees[host].Write("dev/infiniband/umad0", "")
		for card, leaf := range strings.Fields(leaves[h]) {
			s.trees[host].Remove(fmt.Sprintf("sys/class/infiniband/mlx4_%d/ports/2", card))
			adapter := fmt.Sprint(host, " mlx4_", card)
			s.guids[adapter] = s.net.Plug(adapter, leaf, "4xQDR")
		}
	}
	// Priorities keep a busy machine from making the fabric answer too late.
	s.write("net", s.net.Dump())
	s.start("IBSIM_SOCKNAME="+filepath.Base(s.dir), "sh", "-c", "exec nice -n -15 stdbuf -oL ibsim -s -n net >ibsim.log 2>&1")
	s.await("ibsim", func() bool { return s.exists("ibsim.log") && strings.Contains(s.read(s.path("ibsim.log")), "ready") })
	// A client of the simulator has one port, which SIM_HOST names in place of -C DEVICE -P PORT.
	// Its socket is in the network namespace of left.
	s.write("clients/asked", "")
	for _, name := range []string{"sminfo", "smpquery", "ibnetdiscover"} {
		s.write("bin/"+name, fmt.Sprintf("#!/bin/sh\ncd %s\necho %s >>asked\nexport SIM_HOST=\"$SLURMD_NODENAME $2\"\nshift 4\nexec nsenter -n -t $(cat ../left.pid) env %s %s \"$@\"\n",
			s.path("clients"), name, s.preload, testenv.Program(t, name, "infiniband-diags")))
	}
	return s
}

// startManager runs opensm behind a leaf, and waits until its subnet is up.
func (s *simulated) startManager(leaf string) *exec.Cmd {
	log := filepath.Join("manager-"+leaf, "log")
	s.write(log, "")
	cmd := s.start("sh", "-c", fmt.Sprintf(`cd manager-%[1]s; SIM_HOST='manager-%[1]s mlx5_0' OSM_CACHE_DIR=. OSM_TMP_DIR=. %s exec nice -n -15 opensm -F /dev/null -f log -d2`, leaf, s.preload))
	s.await("the subnet", func() bool { return strings.Contains(s.read(s.path(log)), "SUBNET UP") })
	return cmd
}

// updateSysfs does for some hosts what their kernels would: it shows what the managers have set.
func (s *simulated) updateSysfs(hosts ...string) (lids []string) {
	for _, host := range hosts {
		for _, card := range []string{"mlx4_0", "mlx4_1"} {
			info := s.run(words("SLURMD_NODENAME=" + host + " smpquery -C " + card + " -P 1 -D portinfo 0 1")...)
			field := func(name string) string {
				return regexp.MustCompile(`\n` + name + `:\.*(\d+)`).FindStringSubmatch(info)[1]
			}
			s.trees[host].WritePort(card+":1", "gids/0", "fe80:0000:0000:0000:"+s.guids[host+" "+card])
			s.trees[host].WritePort(card+":1", "lid", field("Lid"))
			s.trees[host].WritePort(card+":1", "sm_lid", field("SMLid"))
			lids = append(lids, field("Lid")+"/"+field("SMLid"))
		}
	}
	return lids
}

func (s *simulated) startAgents() {
	for host := range s.trees {
		s.start(words("SLURMD_NODENAME=" + host + " nice -n -15 railyard agent --heartbeat 2s --interval 50ms --name " + host)...)
	}
}

// ask runs a command against the server, and returns all that it prints on one line.
func (s *simulated) ask(command string) (said string, status int) {
	stdout, stderr, status := s.try(words(fromServer + "railyard " + command + " --server unix://" + s.path("socket"))...)
	return strings.Join(strings.Fields(stdout+stderr), " "), status
}

func TestOneFabricNeedsNoSiteFile(t *testing.T) {
	s := newSimulated(t, true, "a b", "a b")
	first := s.startManager("a")
	s.updateSysfs("left", "right")
	s.expectPorts(twoEach, spread)
	asked := s.read(s.path("clients/asked"))
	if s.expectPorts(twoEach, spread); s.read(s.path("clients/asked")) != asked {
		t.Error("the second job's prolog asked again")
	}
	const job = " --hosts left,right -np 4 --map-by socket --bind-to core"
	if said, _ := s.ask("plan" + job); !strings.Contains(said, "mlx4_1:1") || strings.Contains(said, "assumes") {
		t.Errorf("the fabric is known: %s", said)
	}

	// On a busy machine the prolog may have had no time left for the leaves.
	s.startAgents()
	s.await("explain to name the leaf and the proof", func() bool {
		said, _ := s.ask("explain --rank 3" + job)
		return strings.Contains(said, "port 4 of the leaf b") && strings.Contains(said, "both have the subnet manager 0002:c903:0000:0011")
	})
	s.must(first.Process.Kill())
	_ = first.Wait() // it was killed
	s.startManager("b")
	// One host notices the new manager before the other.
	for _, host := range []string{"left", "right"} {
		s.updateSysfs(host)
		s.await("the new manager on "+host, func() bool {
			said, status := s.ask("explain --rank 0 -np 2 --hosts " + host)
			return status == 0 && strings.Contains(said, "both have the subnet manager 0002:c903:0000:0031")
		})
		if said, status := s.ask("plan" + job); status != 0 || strings.Contains(said, "assumes") != (host == "left") {
			t.Errorf("after %s has the new manager: %s", host, said)
		}
		s.expectPorts(twoEach, spread)
	}
	s.expectNoDrainedNode()
}

func TestTwoPlanesThatLookAlike(t *testing.T) {
	// The hosts are cabled the opposite way round, so that a rail's name is no guide.
	s := newSimulated(t, false, "a b", "b a")
	s.startManager("a")
	s.startManager("b")
	if lids := s.updateSysfs("left", "right"); lids[0] != lids[1] {
		t.Fatalf("the planes' LIDs differ: %s", lids)
	}
	planeOf := map[string]string{"left mlx4_0:1": "a", "left mlx4_1:1": "b", "right mlx4_0:1": "b", "right mlx4_1:1": "a"}
	// planes returns each rank's planes. A rank without a list has both.
	planes := func(reports []report) (all []string) {
		for _, r := range reports {
			var own []string
			for port := range strings.SplitSeq(cmp.Or(r.UCX, "mlx4_0:1,mlx4_1:1"), ",") {
				own = append(own, planeOf[r.Host+" "+port])
			}
			all = append(all, strings.Join(slices.Sorted(slices.Values(own)), ""))
		}
		return all
	}
	for _, launch := range []string{twoEach, twoEach + " railyard exec --"} {
		got := planes(s.reports(words(launch + " ./report")...))
		if len(got) != 4 || slices.Contains(got, "a") && slices.Contains(got, "b") {
			t.Errorf("%s: the ranks have the planes %s", launch, got)
		}
	}
	// With agents the server vouches for one plane, and so does a plan.
	s.startAgents()
	s.await("the hooks to keep to one plane", func() bool { return fmt.Sprint(planes(s.reports(words(twoEach+" ./report")...))) == "[a a a a]" })
	if got := planes(s.planned("--server unix://" + s.path("socket") + " --hosts left,right -np 4 --map-by socket --bind-to core")); fmt.Sprint(got) != "[a a a a]" {
		t.Errorf("the plan has the planes %s", got)
	}
	if out := s.run(words("SLURMD_NODENAME=left railyard fabric --root " + s.path("root-left"))...); strings.Count(out, "1 switch, 3 adapter ports") != 2 {
		t.Errorf("got\n%s", out)
	}
}

func TestASwappedPairIsNamed(t *testing.T) {
	s := newSimulated(t, true, "a b", "a b", "b a", "a b")
	s.startManager("a")
	s.updateSysfs("left", "right", "n3", "n4")
	s.startAgents()
	s.await("the agents", func() bool { said, _ := s.ask("fabric"); return strings.Contains(said, "4 hosts") })
	s.write("ports.txt", s.run(words("SLURMD_NODENAME=left ibnetdiscover -C mlx4_0 -P 1 -p")...))
	const fix = "Swap the cables in b port 5 and a port 5."
	for _, source := range []string{"--root " + s.path("root-left"), "ports.txt", "--server unix://" + s.path("socket")} {
		var found struct {
			Fabrics  []struct{ Switches int }
			Findings []struct{ ID, Host, Fix string }
		}
		out, said, status := s.try(words("SLURMD_NODENAME=left railyard fabric --format json " + source)...)
		if err := json.Unmarshal([]byte(out), &found); err != nil || status != 1 || fmt.Sprint(found) != "{[{2}] [{miscabled n3 "+fix+"}]}" {
			t.Errorf("%s: exit status %d\n%s%s", source, status, out, said)
		}
	}
	if said, _ := s.ask("doctor"); !strings.Contains(said, fix) || !strings.Contains(said, "The fabric itself has said") {
		t.Errorf("doctor: %s", said)
	}
}

func TestSlurmAcceptsTheTopology(t *testing.T) {
	t.Parallel()
	b := newBench(t, library{})
	var net ibdiagtest.Net
	// Slurm does not know the storage hosts.
	for group, host := range []string{"left", "right", "storage1"} {
		for rail := range 2 {
			leaf := fmt.Sprint("leaf", group, rail)
			net.Plug(fmt.Sprint(host, " mlx5_", rail), leaf, "4xNDR")
			net.Trunk(leaf, fmt.Sprint("spine", group/2), "4xNDR")
		}
	}
	net.Trunk("spine0", "spine1", "4xNDR")
	b.write("dump", net.Dump())
	b.write("slurm/topology.conf", b.run(words("railyard fabric dump --format slurm")...))
	b.startSlurm("TopologyPlugin=topology/tree")
	shown := b.run(words("scontrol show topology")...)
	for _, want := range []string{`leaves1 Level=0 .*Nodes=left`, `spines1 Level=1 .*Switches=leaves\[1-2\]`, `fabric1 Level=2 `} {
		if !regexp.MustCompile(want).MatchString(shown) {
			t.Errorf("no %s in\n%s", want, shown)
		}
	}
	if got := b.run(words("srun -N2 -w left,right printenv SLURM_TOPOLOGY_ADDR")...); !strings.Contains(got, "fabric1.spines1.leaves2.right") {
		t.Errorf("got %s", got)
	}
}
