//go:build linux

package e2e

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/client"
	"github.com/railyard-hpc/railyard/internal/auth/munge/mungetest"
	"github.com/railyard-hpc/railyard/internal/registry/registrytest"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/placement/cluster"
)

// watched is a railyardd that reports to the test as to systemd, and logs JSON to a file.
type watched struct {
	*bench
	process      *exec.Cmd
	log          string
	systemd      net.PacketConn
	tcp, metrics string
}

// logLine holds the fields that the tests look at.
type logLine struct{ Msg, Network, Address, By, Role, Host, Error string }

func (b *bench) certs(flags string) string {
	return b.run(append([]string{testenv.Railyardd(b), "certs"}, words(flags)...)...)
}

// watch starts a server of the site in the folder ca, on loopback, and returns once it has said that it is ready.
func (b *bench) watch(name, flags string) *watched {
	w := &watched{bench: b, log: b.path(name + ".log")}
	var err error
	w.systemd, err = net.ListenPacket("unixgram", b.path(name+".notify"))
	b.must(err)
	b.Cleanup(func() { w.systemd.Close() })
	w.process = b.start(append([]string{"NOTIFY_SOCKET=" + b.path(name+".notify"), "sh", "-c", `exec "$@" 2>"$0"`, w.log, testenv.Railyardd(b)},
		words("--log-format json --listen 127.0.0.1:0 --cert ca/server.pem --ca ca/ca.pem --data "+name+" "+flags)...)...)
	w.expectState("READY=1")
	for _, line := range w.lines() {
		if line.Network == "tcp" {
			w.tcp = line.Address
		} else if line.Msg == "serving metrics" {
			w.metrics = line.Address
		}
	}
	return w
}

func (w *watched) expectState(state string) {
	w.Helper()
	message := make([]byte, 100)
	w.must(w.systemd.SetDeadline(time.Now().Add(time.Minute)))
	if n, _, err := w.systemd.ReadFrom(message); !strings.HasPrefix(string(message[:n]), state) {
		w.Fatalf("systemd got %q (%v), not %s; the log:\n%s", message[:n], err, state, w.read(w.log))
	}
}

func (w *watched) lines() (lines []logLine) {
	for text := range strings.Lines(w.read(w.log)) {
		lines = append(lines, logLine{})
		w.must(json.Unmarshal([]byte(text), &lines[len(lines)-1]))
	}
	return lines
}

func (w *watched) reload() {
	w.Helper()
	w.must(w.process.Process.Signal(syscall.SIGHUP))
	w.expectState("RELOADING=1")
	w.expectState("READY=1")
}

func (w *watched) expectMetrics(lines ...string) string {
	w.Helper()
	response, err := http.Get("http://" + w.metrics + "/metrics")
	w.must(err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	w.must(err)
	for _, line := range lines {
		if !strings.Contains(string(page), "\n"+line+"\n") {
			w.Errorf("the metrics lack %s:\n%s", line, regexp.MustCompile(`(?m)^railyard.*\n`).FindAll(page, -1))
		}
	}
	return string(page)
}

// expectExit runs a command that should end with that status and say those words.
func (b *bench) expectExit(status int, says string, command ...string) {
	b.Helper()
	if stdout, stderr, got := b.try(command...); got != status || !strings.Contains(stdout+stderr, says) {
		b.Errorf("%.300q: status %d, want %d and %q in:\n%.2000s%s", command, got, status, says, stdout, stderr)
	}
}

func TestCallersWithCertificates(t *testing.T) {
	t.Parallel()
	b := newBench(t, library{})
	b.certs("--dir ca --servers 127.0.0.1 --nodes n[1-2] --users alice,bob --admins carol")
	b.certs("--dir other --servers 127.0.0.1")
	s := b.watch("data", "--no-munge")
	b.env = append(b.env, "RAILYARD_SERVER="+s.tcp, "RAILYARD_CA=ca/ca.pem", "RAILYARD_MUNGE_SOCKET="+b.path("absent"))

	register := words("railyard node register --name n1 --topology", testenv.Example(registrytest.DualRail), "--cert")
	b.expectExit(1, "node n2 may not speak for", append(register, "ca/nodes/n2.pem")...)
	b.expectExit(0, "n1", append(register, "ca/nodes/n1.pem")...)
	b.expectExit(1, "only admins", words("RAILYARD_CERT=ca/users/alice.pem railyard node drain n1 mlx4_0:2")...)
	b.expectExit(0, "drained", words("railyard node drain n1 mlx4_0:2 --cert ca/admins/carol.pem")...)
	b.expectExit(1, "cannot prove who is calling", words("railyard node list")...)
	b.expectExit(1, "is not trusted", words("railyard node list --cert ca/users/bob.pem --ca other/ca.pem")...)
	b.expectExit(1, "cannot read the site's CA", words("railyard node list --ca absent")...)
	b.expectExit(1, "cannot use the certificate", words("railyard node list --cert ca/ca.pem")...)

	// As a Windows editor would save it.
	b.unset("RAILYARD_CERT")
	b.write(".config/railyard/client.pem", "\uFEFF"+strings.ReplaceAll(b.read(b.path("ca/users/alice.pem")), "\n", "\r\n"))
	b.expectExit(0, "by carol", words("railyard node list")...)
	var plan struct{ ID string }
	b.must(json.Unmarshal([]byte(b.run(words("railyard plan --hosts n1 --format json")...)), &plan))
	b.expectExit(0, "Rank 0", words("railyard explain --rank 0 --plan", plan.ID)...)
	b.expectExit(1, "does not belong to bob", words("railyard explain --rank 0 --cert ca/users/bob.pem --plan", plan.ID)...)

	node, err := client.Dial(s.tcp, client.DialOptions{CA: b.path("ca/ca.pem"), Cert: b.path("ca/nodes/n1.pem")})
	b.must(err)
	defer node.Close()
	b.must(node.ReportLeases(t.Context(), "n1", []client.Lease{{Job: 7, Host: "n1", User: "alice", State: cluster.Held, Note: "for her eyes"}}))
	b.expectExit(0, "for her eyes", words("railyard job show 7")...)
	b.expectExit(0, "No task has been reported", words("railyard job show 7")...)
	if public := b.run(words("railyard job show 7 --cert ca/users/bob.pem")...); !strings.Contains(public, "alice") || strings.Contains(public, "eyes") || strings.Contains(public, "No task") {
		t.Errorf("another user is shown:\n%s", public)
	}

	for _, want := range []logLine{{Msg: "node registered", By: "n1", Role: "node", Host: "n1"}, {Msg: "port drained", By: "carol", Role: "admin", Host: "n1"}} {
		if !slices.Contains(s.lines(), want) {
			t.Errorf("the log lacks %+v:\n%s", want, b.read(s.log))
		}
	}
}

func TestACallerWithMungeAndNoPath(t *testing.T) {
	t.Parallel()
	b, munged := newBench(t, library{}), mungetest.Start(t)
	b.certs("--dir ca --servers 127.0.0.1")
	b.env = append(b.env, "RAILYARD_CA=ca/ca.pem", "RAILYARD_MUNGE_SOCKET="+munged)
	plain, trusting := b.watch("a", "--munge-socket "+munged), b.watch("b", "--munge-socket "+munged+" --admins "+b.run("id", "-un"))
	railyard := func(args string) []string { return append([]string{"PATH=", testenv.Railyard(t)}, words(args)...) }
	b.expectExit(0, "No nodes", railyard("node list --server "+plain.tcp)...)
	b.expectExit(1, "only admins", railyard("node remove n1 --server "+plain.tcp)...)
	b.expectExit(1, "not registered", railyard("node remove n1 --server "+trusting.tcp)...)
}

func TestCertsNeverOverwrites(t *testing.T) {
	t.Parallel()
	b := newBench(t, library{})
	made := words(b.certs("--dir ca --servers head[1,2],::1 --nodes n[08-09]"))
	if want := words("ca/ca.pem ca/server.pem ca/nodes/n08.pem ca/nodes/n09.pem"); !slices.Equal(made, want) {
		t.Fatalf("made %q", made)
	}
	before := map[string]string{}
	for _, file := range append(made, "ca/ca.key") {
		before[file] = b.read(b.path(file))
		info, err := os.Stat(b.path(file))
		b.must(err)
		if secret := strings.Contains(before[file], "PRIVATE KEY"); secret != (info.Mode() == 0o600) || secret == (file == "ca/ca.pem") {
			t.Errorf("%s has mode %v, and a key: %v", file, info.Mode(), secret)
		}
	}
	if more := b.certs("--dir ca --servers head2 --nodes n[08-10]"); more != "ca/nodes/n10.pem\n" {
		t.Errorf("a second run made %q", more)
	}
	certs := func(flags string) []string { return append([]string{testenv.Railyardd(t), "certs"}, words(flags)...) }
	b.expectExit(1, "is not for head3", certs("--dir ca --servers head3")...)
	b.expectExit(2, "cannot name a certificate", certs("--dir ca --users ../ca")...)
	b.expectExit(2, "at least one", certs("--dir ca")...)
	b.expectExit(1, "limit", certs("--dir ca --nodes n[0-9999999999]")...)
	b.must(os.Rename(b.path("ca/ca.key"), b.path("key")))
	b.expectExit(1, "only one of", certs("--dir ca --users alice")...)
	b.must(os.Rename(b.path("key"), b.path("ca/ca.key")))
	for file, text := range before {
		if b.read(b.path(file)) != text {
			t.Errorf("%s was changed", file)
		}
	}
}

func TestReloadAndMetrics(t *testing.T) {
	t.Parallel()
	b := newBench(t, library{})
	b.certs("--dir ca --servers 127.0.0.1 --admins carol")
	b.write("site.toml", "")
	s := b.watch("data", "--site site.toml --metrics 127.0.0.1:0")
	b.env = append(b.env, "RAILYARD_SERVER="+s.tcp, "RAILYARD_CA=ca/ca.pem", "RAILYARD_CERT=ca/admins/carol.pem")
	c, err := client.Dial(s.tcp, client.DialOptions{CA: b.path("ca/ca.pem"), Cert: b.path("ca/admins/carol.pem")})
	b.must(err)
	defer c.Close()
	machine := registrytest.Machine(t, registrytest.DualRail)
	_, err = c.Register(t.Context(), "n1", machine)
	b.must(err)
	machine.Node.Cards[0].Ports[0].State = "down"
	machine.Node.Cards[1].Link /= 2
	b.must(c.Report(t.Context(), "n2", machine, 10*time.Millisecond))
	b.must(c.ReportLeases(t.Context(), "n1", []client.Lease{{Job: 7, Host: "n1", State: "held"}}))
	b.run(words("railyard plan --hosts n1 -np 4 --map-by socket --bind-to core")...)
	b.await("n2 to go stale", func() bool { return strings.Contains(s.expectMetrics(), "\nrailyard_nodes_stale 1\n") })
	b.run(words("railyard node drain n1 mlx4_1:2")...)
	page := s.expectMetrics("railyard_nodes 2", "railyard_ports 8", "railyard_ports_dead 1", "railyard_ports_drained 1", "railyard_leases 1",
		"railyard_ranks_planned_total 4", "railyard_ranks_off_socket_total 2",
		`railyard_requests_total{code="OK",method="CreatePlan"} 1`, `railyard_request_duration_seconds_count{method="DrainPort"} 1`)
	for _, name := range regexp.MustCompile(`railyard_\w+`).FindAllString(b.read(testenv.Root()+"/deploy/prometheus-alerts.yml"), -1) {
		if !regexp.MustCompile(`\n` + name + `[ {]`).MatchString(page) {
			t.Errorf("an alert uses %s, which the server lacks", name)
		}
	}

	explain := words("railyard explain --hosts n1 --rank 0 --device mlx4_1:1")
	b.write("site.toml", "[[rule]]\nports = 'mlx4_1'\nexclude = true\nreason = 'Lustre'\n[[rule]]\nhosts = 'n2'\nports = 'mlx4_0'\nnuma = [9]\n")
	s.reload()
	b.expectExit(0, "Lustre", explain...)
	b.expectExit(0, "No job can be planned on n2", words("railyard node list")...)
	b.expectExit(1, "NUMA node 9", words("railyard plan --hosts n2")...)
	s.expectMetrics("railyard_nodes_misfit 1", "railyard_last_reload_successful 1")

	// A good site file beside a bad certificate, and then the reverse.
	certificate := b.read(b.path("ca/server.pem"))
	for _, files := range [][2]string{{"", "cut off"}, {"[[rule", certificate}} {
		b.write("site.toml", files[0])
		b.write("ca/server.pem", files[1])
		s.reload()
		b.expectExit(0, "Lustre", explain...)
		s.expectMetrics("railyard_last_reload_successful 0")
	}

	b.write("site.toml", "")
	b.must(os.RemoveAll(b.path("ca")))
	b.certs("--dir ca --servers 127.0.0.1 --admins carol")
	s.reload()
	b.expectExit(0, "Rank 0", explain...)
	b.await("a running client to take up its new certificate", func() bool {
		_, err := c.Node(t.Context(), "n2")
		return err == nil
	})

	if status := b.end(s.process, syscall.SIGTERM); status != 0 {
		t.Errorf("the server left with status %d", status)
	}
}

func TestAKilledServerAndAStoppedOneFailNoCall(t *testing.T) {
	t.Parallel()
	b := newBench(t, library{})
	b.certs("--dir ca --servers 127.0.0.1 --admins carol")
	b.env = append(b.env, "RAILYARD_CA=ca/ca.pem", "RAILYARD_CERT=ca/admins/carol.pem")
	servers := []*watched{b.watch("a", ""), b.watch("b", ""), b.watch("c", "")}
	var addresses []string
	for _, s := range servers {
		b.run(words("railyard node register --name n1 --server "+s.tcp+" --topology", testenv.Example(registrytest.DualRail))...)
		addresses = append(addresses, s.tcp)
	}
	c, err := client.Dial(strings.Join(addresses, ","), client.DialOptions{CA: b.path("ca/ca.pem"), Cert: b.path("ca/admins/carol.pem")})
	b.must(err)
	defer c.Close()

	var calls atomic.Int64
	var done atomic.Bool
	var callers sync.WaitGroup
	defer callers.Wait()
	defer done.Store(true)
	for range 4 {
		callers.Go(func() {
			for ; !done.Load(); calls.Add(1) {
				if _, err := c.Plan(t.Context(), registrytest.Job(t, "n1")); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	awaitCalls := func() {
		until := calls.Load() + 50
		b.await("calls", func() bool { return calls.Load() > until })
	}
	awaitCalls()
	b.end(servers[0].process, syscall.SIGKILL)
	awaitCalls()
	b.must(servers[1].process.Process.Signal(syscall.SIGSTOP))
	defer b.end(servers[1].process, syscall.SIGKILL)
	awaitCalls()
	b.expectExit(0, "n1", words("railyard node list --server", strings.Join(addresses, ","))...)
}
