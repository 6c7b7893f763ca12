//go:build linux

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/internal/testenv"
)

// pack returns the path of the clone's package in that format.
func (b *bench) pack(source clone, format string) string {
	return strings.TrimSpace(compile(b.T, source.dir, "deploy/build", "--quick", "--arch", runtime.GOARCH, "--format", format, "--out", b.path("dist")))
}

// makeScratchSystem moves the bench to a mount namespace in which changes to the system's folders end with the test.
func (b *bench) makeScratchSystem() {
	if os.Getuid() != 0 || exec.Command("unshare", "--mount", "true").Run() != nil {
		testenv.Missing(b, "installing a package in a mount namespace needs root")
	}
	// The scratch system's files are the ones to read.
	b.unset("RAILYARD_")
	holder := b.start(words("unshare --mount sh -ec", `
		mkdir layers && mount -t tmpfs layers layers
		for dir in etc usr var; do
			mkdir layers/$dir layers/$dir.work
			mount -t overlay -o lowerdir=/$dir,upperdir=layers/$dir,workdir=layers/$dir.work overlay /$dir
		done
		# An empty /run keeps the package's scripts from a real systemd.
		mount -t tmpfs -o mode=755 run /run
		rm -rf /etc/railyard /etc/slurm /var/lib/railyard
		touch ready && exec sleep 600`)...)
	b.await("the namespace", func() bool {
		_, err := os.Stat(b.path("ready"))
		return err == nil
	})
	b.enter = words("nsenter -m -t "+strconv.Itoa(holder.Process.Pid), "--wd="+b.dir)
}

func testDeb(b *bench, source clone) {
	for program, pkg := range map[string]string{"dpkg": "dpkg", "systemd-analyze": "systemd", "man": "man-db", "zsh": "zsh", "fish": "fish"} {
		testenv.Program(b, program, pkg)
	}
	b.makeScratchSystem()
	// Small images tell dpkg to leave out manuals. Indexing them would only take time.
	install := []string{"dpkg", "--path-include=*", "--no-triggers", "--install", b.pack(source, "deb")}
	b.run(install...)
	b.expectInstalled(source, "/usr/share/doc/railyard")
	b.expectUnits(source)
	b.expectHelp()
	for _, hook := range []string{"prolog", "task-prolog", "epilog"} {
		b.run("test", "-x", "/usr/libexec/railyard/"+hook)
	}

	b.run("sh", "-c", "echo '# ours' >>/etc/railyard/site.toml")
	b.run(install...)
	b.expectText("# ours", "cat", "/etc/railyard/site.toml")

	b.run("mkdir", "/etc/slurm")
	for _, use := range []string{"echo Prolog=/usr/libexec/railyard/prolog >", "ln -s /usr/libexec/railyard/prolog "} {
		b.run("sh", "-c", use+"/etc/slurm/ours")
		if _, stderr, status := b.try("dpkg", "--remove", "railyard"); status == 0 || !strings.Contains(stderr, "/etc/slurm/ours") {
			b.Fatalf("removing hooks that Slurm still runs, after %q: exit status %d: %s", use, status, stderr)
		}
		b.run("rm", "/etc/slurm/ours")
	}
	b.run("sh", "-c", "echo '#Prolog=/usr/libexec/railyard/prolog' >/etc/slurm/slurm.conf")
	b.run(words("systemctl enable railyardd railyard-agent")...)
	b.run("dpkg", "--no-triggers", "--purge", "railyard")
	if left := b.run(words("find /usr/bin /usr/libexec /etc/systemd -name railyard*")...); left != "" {
		b.Errorf("a purge left\n%s", left)
	}
	b.run("test", "-s", "/var/lib/railyard/nodes.db")
}

// expectUnits has systemd check the units, and starts what they would, as their users and with no capabilities.
func (b *bench) expectUnits(source clone) {
	for _, unit := range []string{"railyardd.service", "railyard-agent.service"} {
		if stdout, stderr, status := b.try("systemd-analyze", "verify", unit); status != 0 || strings.Contains(stdout+stderr, "railyard") {
			b.Errorf("systemd-analyze verify %s: exit status %d\n%s%s", unit, status, stdout, stderr)
		}
		if state, _, _ := b.try("systemctl", "is-enabled", unit); state != "disabled\n" {
			b.Errorf("%s is %q after the installation", unit, state)
		}
	}
	as := func(user string) []string {
		return words("setpriv --no-new-privs --bounding-set=-all --clear-groups --reuid", user, "--regid", strings.TrimSpace(b.run("id", "-g", user)))
	}
	start := func(unit, user string) {
		command := b.run("sed", "-n", "s/^ExecStart=//p", "/usr/lib/systemd/system/"+unit)
		b.start(append(as(user), "sh", "-c", "umask 077; . /etc/railyard/services.env; exec "+command)...)
	}
	const address = "unix:///run/railyard/railyard.sock"
	b.run(words("install -d -o railyard /run/railyard /var/lib/railyard")...)
	start("railyardd.service", "railyard")
	b.expectRoundTrip(source, address, as("nobody")...)

	host := b.hostName()
	b.run("sed", "-i", "s/^#RAILYARD_SERVER=/RAILYARD_SERVER=/", "/etc/railyard/railyard.env")
	start("railyard-agent.service", "root")
	b.await("the agent's report", func() bool {
		return strings.Contains(b.run("railyard", "node", "list", "--format", "json", "--server", address), strconv.Quote(host))
	})
}

func (b *bench) expectHelp() {
	b.expectText("--map-by OBJECT", "man", "railyard-plan")
	b.expectText("--data DIR", "man", "8", "railyardd")
	if _, warnings, status := b.try("sh", "-c", "man --warnings -l /usr/share/man/man?/railyard*"); status != 0 || warnings != "" {
		b.Errorf("the man pages: exit status %d\n%s", status, warnings)
	}
	b.expectText("__start_railyardd", "bash", "-c", ". /usr/share/bash-completion/completions/railyardd && complete -p railyardd")
	b.expectText("_railyard", "zsh", "-fc", "autoload compinit && compinit -uD && echo $_comps[railyard]")
	b.expectText("drain\t", "fish", "-c", "complete -C 'railyard node dr'")
}

func testTar(b *bench, source clone) {
	const lmod = "/usr/share/lmod/lmod/init/bash"
	if _, err := os.Stat(lmod); err != nil {
		testenv.Missing(b, "install lmod")
	}
	archive := b.pack(source, "tar")
	b.run("tar", "-xf", archive)
	prefix := b.path(strings.TrimSuffix(filepath.Base(archive), ".tar.gz"))
	b.expectText(prefix+"/bin/railyard\n"+prefix+"/share/man/man1/railyard.1.gz\nunloaded\n", "bash", "-c", ". "+lmod+`
		module use "$0/share/modulefiles" && module load railyard && command -v railyard && man -w railyard &&
		module unload railyard && [[ $PATH != *"$0"* ]] && echo unloaded`, prefix)
}
