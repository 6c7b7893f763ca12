//go:build linux

package e2e

import (
	"bufio"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/client"
	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/testenv/etcdtest"
	"github.com/railyard-hpc/railyard/placement/fault"
)

var kills = flag.Int("kills", 15, "how often to kill the server amid writes")

// serveAt starts a server on a socket of that name, and returns a client once it answers.
func (b *bench) serveAt(socket string, flags ...string) (*exec.Cmd, client.Client) {
	b.Helper()
	server := b.start(append([]string{testenv.Railyardd(b), "--listen", b.address(socket)}, flags...)...)
	c := b.dialAt(socket)
	b.await("the server at "+socket, func() bool {
		_, err := c.Node(b.Context(), "none")
		return errors.Is(err, fault.NotFound)
	})
	return server, c
}

func (b *bench) address(socket string) string { return "unix://" + b.path(socket) }

func (b *bench) dialAt(sockets ...string) client.Client {
	addresses := make([]string, len(sockets))
	for i, socket := range sockets {
		addresses[i] = b.address(socket)
	}
	c, err := client.Dial(strings.Join(addresses, ","), client.DialOptions{})
	b.must(err)
	b.Cleanup(func() { c.Close() })
	return c
}

func (b *bench) daemon(text string, rest ...string) []string {
	return append([]string{testenv.Railyardd(b)}, words(text, rest...)...)
}

func TestKillsAmidWritesLoseNothingAcknowledged(t *testing.T) {
	t.Parallel()
	b := newBench(t, library{})
	w, flags := b.newWrites(), words("--data data --user-quota 4096 --total-quota 4096")
	for range *kills {
		server, c := b.serveAt("socket", flags...)
		stop := w.start(slices.Repeat([]client.Client{c}, 8)...)
		w.awaitMore(20)
		time.Sleep(rand.N(20 * time.Millisecond))
		b.end(server, syscall.SIGKILL)
		stop()
		c.Close()
	}
	_, c := b.serveAt("socket", flags...)
	w.expectAll(c)
	t.Logf("%d kills amid %d acknowledged writes", *kills, w.acknowledged.Load())
}

// smallDisk returns a directory on a file system of its own, which only a process of this test has mounted.
func (b *bench) smallDisk() string {
	b.write("disk/.keep", "")
	unshare := []string{testenv.Program(b, "unshare", "util-linux"), "--mount"}
	if os.Geteuid() != 0 {
		unshare = append(unshare, "--map-root-user")
	}
	holder := b.command(append(unshare, "sh", "-c", "mount -t tmpfs -o size=8m tmpfs disk && echo mounted && exec cat")...)
	input, err := holder.StdinPipe()
	b.must(err)
	output, err := holder.StdoutPipe()
	b.must(err)
	b.must(holder.Start())
	b.Cleanup(func() {
		input.Close()
		_ = holder.Wait() // It has nothing to report.
	})
	if !bufio.NewScanner(output).Scan() {
		testenv.Missing(b, "cannot mount a tmpfs; run as root")
	}
	return fmt.Sprintf("/proc/%d/root%s", holder.Process.Pid, b.path("disk"))
}

func TestAFullDiskLosesNothingAndIsOutlasted(t *testing.T) {
	t.Parallel()
	b := newBench(t, library{})
	disk, w := b.smallDisk(), b.newWrites()
	server, c := b.serveAt("socket", "--data", disk)
	b.must(w.oneHost(c))

	ballast := filepath.Join(disk, "ballast")
	if err := os.WriteFile(ballast, make([]byte, 9<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("the disk did not fill: %v", err)
	}
	// The files' own free pages last for a while.
	fill := func() {
		for refusals := 0; refusals < 20; {
			if err := w.oneHost(c); errors.Is(err, errNotKept) || errors.Is(err, fault.Unavailable) && strings.Contains(err.Error(), "no space left") {
				refusals++
			} else if err != nil {
				t.Fatal(err)
			}
		}
		w.expectAll(c)
	}
	fill()
	for planned := ""; !strings.Contains(planned, "could not store the plan"); {
		planned = b.run(words("railyard plan --hosts n1 --format json --server", b.address("socket"))...)
	}
	b.run(b.daemon("backup full.backup --server", b.address("socket"))...)
	b.end(server, syscall.SIGKILL)
	server, c = b.serveAt("socket", "--data", disk)
	fill()
	b.must(os.Remove(ballast))
	for range 20 {
		b.must(w.oneHost(c))
	}
	b.end(server, syscall.SIGKILL)
	_, c = b.serveAt("socket", "--data", disk)
	w.expectAll(c)
}

func TestTwoServersOutliveAServerAndAnEtcdLeader(t *testing.T) {
	t.Parallel()
	b := newBench(t, library{})
	w := b.newWrites()
	testenv.Railyardd(t) // It is built before etcd needs the CPU.
	cluster := etcdtest.Start(t, etcdtest.Options{Members: 3})
	flags := []string{"--store", cluster.NewURL()}
	first, _ := b.serveAt("first", flags...)
	_, second := b.serveAt("second", flags...)

	stop := w.start(slices.Repeat([]client.Client{b.dialAt("first", "second"), b.dialAt("second", "first")}, 4)...)
	w.awaitMore(150)
	b.end(first, syscall.SIGKILL)
	w.awaitMore(150)
	cluster.Leader().Kill()
	w.awaitMore(150)
	_, restarted := b.serveAt("first", flags...)
	if failures := stop(); len(failures) > 0 {
		t.Fatal(errors.Join(failures...))
	}
	w.expectAll(second)
	w.expectAll(restarted)
}

func TestBackupsMoveAStoreToEtcdAndBack(t *testing.T) {
	t.Parallel()
	b := newBench(t, library{})
	w, url := b.newWrites(), etcdtest.Start(t, etcdtest.Options{}).NewURL()
	_, c := b.serveAt("old", "--data", "old.d")
	for range 8 {
		b.must(w.oneHost(c))
	}
	before := &writes{b: b, hosts: slices.Clone(w.hosts)}
	stop := w.start(c, c)
	w.awaitMore(10)
	b.run(b.daemon("backup first.backup --server", b.address("old"))...)
	b.must(errors.Join(stop()...))

	// A server that is already waiting on the empty store takes up what is restored.
	_, c = b.serveAt("shared", "--store", url)
	b.run(b.daemon("restore first.backup --store", url)...)
	before.expectAll(c)

	b.run("sh", "-c", `"$0" backup - --store "$1" | "$0" restore - --data new.d`, testenv.Railyardd(t), url)
	b.run(b.daemon("backup second.backup --data new.d")...)
	if b.read(b.path("first.backup")) != b.read(b.path("second.backup")) {
		t.Error("the store changed on its way through etcd")
	}
	_, c = b.serveAt("new", "--data", "new.d")
	before.expectAll(c)
}

func TestStoreCommandsRefuseWithTheWayOut(t *testing.T) {
	t.Parallel()
	b := newBench(t, library{})
	_, c := b.serveAt("socket", "--data", "data")
	_, err := c.Register(t.Context(), "n1", registrytest.Machine(t, registrytest.DualRail))
	b.must(err)
	b.env = append(b.env, "RAILYARD_SERVER="+b.address("socket"))
	b.run(b.daemon("backup good")...)
	b.run(b.daemon("restore good --data used")...)
	good := b.read(b.path("good"))
	b.write("short", good[:len(good)-1])

	for command, want := range map[string]struct {
		status int
		says   string
	}{
		"restore short --data new":                    {1, "short is cut short"},
		"restore node.xml --data new":                 {1, "node.xml is not a backup"},
		"restore absent --data new":                   {1, "absent"},
		"restore good --data used":                    {1, "used is not empty"},
		"restore good --data data":                    {1, "another railyardd is using data"},
		"restore --data new":                          {2, "needs one file"},
		"backup good --data data":                     {1, "with --server"},
		"backup good --data new":                      {1, "new holds no store"},
		"backup good --server unix://absent":          {1, "no server answers"},
		"backup used/nodes.db":                        {1, "is not a backup"},
		"backup new/file":                             {1, "cannot write new/file"},
		"backup good --data used --server unix://x":   {2, "give one"},
		"--data new --store etcd://localhost:1":       {2, "give one"},
		"--store new":                                 {2, "etcd://HOST:PORT"},
		"--data new --etcd-ca node.xml":               {2, "--store"},
		"--data new --listen unix://x --user-quota 0": {2, "at least 1 MiB"},
	} {
		if _, stderr, status := b.try(b.daemon(command)...); status != want.status || !strings.Contains(stderr, want.says) {
			t.Errorf("%s: status %d and %q, want %v", command, status, stderr, want)
		}
	}
	if _, err := os.Stat(b.path("new")); err == nil || b.read(b.path("good")) != good {
		t.Error("a command that failed made a directory, or changed the backup")
	}
}
