package slurm

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/railyard-hpc/railyard/client"
	"github.com/railyard-hpc/railyard/internal/discover/sysfs"
	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/wire"
	"github.com/railyard-hpc/railyard/placement/cpuset"
)

const secondRail = "mlx5_1:1 mlx5_1:1"

func TestTheLastSnapshotStandsInForTheServer(t *testing.T) {
	h, server := newHost(t, "n1", twoRails()), newServer(t, connected)
	h.site = ""
	h.serve(server)
	h.prolog(1)
	testenv.Must(t, oneLine(h.epilog(1), server.Drain(t.Context(), "n1", "mlx5_0", "flaps")))
	h.prolog(2)
	h.expect(secondRail, 2, 0, apart)

	h.loseServer()
	mustSay(t, h.epilog(2), "without the server")
	mustSay(t, h.tryProlog(3), "without the server")
	h.expect(secondRail, 3, 0, apart)

	h.serve(server)
	testenv.Must(t, oneLine(h.epilog(3), server.Resume(t.Context(), "n1", "mlx5_0")))
	h.prolog(4)
	h.expect(bothRails, 4, 0, apart)
	expectStates(t, server, "1 ended, 2 ended, 3 ended, 4 held")
	late, err := server.Leases(t.Context(), registry.LeaseQuery{Job: 3, Journals: true})
	testenv.Must(t, err)
	answer, err := Explain(t.Context(), late, Question{Device: "mlx5_0"})
	if testenv.Must(t, err); !strings.Contains(answer.Ports[0].Detail, "flaps") || !strings.Contains(late[0].Note, "no server answers") {
		t.Errorf("got %+v and the note %q", answer.Ports, late[0].Note)
	}
}

func expectStates(t *testing.T, server client.Client, want string) {
	t.Helper()
	var states []string
	for job := range registry.JobID(9) {
		leases, err := server.Leases(t.Context(), registry.LeaseQuery{Job: job + 1})
		testenv.Must(t, err)
		for _, lease := range leases {
			states = append(states, fmt.Sprint(lease.Job, " ", lease.State))
		}
	}
	if got := strings.Join(states, ", "); got != want {
		t.Errorf("the server has %s, want %s", got, want)
	}
}

func TestABadSiteFileLeavesTheLastRulesInForce(t *testing.T) {
	h := newHost(t, "n1", twoRails())
	h.site += "[[rule]]\nports = \"mlx5_0\"\nexclude = true\n"
	for job, site := range []string{h.site, "[[rule", "[[rule]]\nnuma = 7\n"} {
		h.site = site
		if err := h.tryProlog(job + 1); job > 0 {
			mustSay(t, err, "site.toml")
		}
		h.expect(secondRail, job+1, 0, apart)
		testenv.Must(t, h.epilog(job+1))
	}
	h.site = connected
	h.prolog(4)
	h.expect(bothRails, 4, 0, apart)
}

func TestAJobWithoutALeaseStillGetsPorts(t *testing.T) {
	h, server := newHost(t, "n1", twoRails()), newServer(t, "")
	h.serve(server)
	mustSay(t, h.tryProlog(1, "SLURM_JOB_UID=ada"), "SLURM_JOB_UID")
	h.expect(bothRails, 1, 0, apart)
	expectStates(t, server, "1 ended")
}

func TestThePrologLeavesTheAgentInCharge(t *testing.T) {
	h, server := newHost(t, "n1", twoRails()), newServer(t, "")
	machine, err := sysfs.Read(h.Root)
	testenv.Must(t, oneLine(err, server.Report(t.Context(), "n1", machine, time.Hour)))
	h.serve(server)
	h.prolog(1)
	if node, err := server.Node(t.Context(), "n1"); err != nil || node.Heartbeat != time.Hour {
		t.Errorf("got %+v, %v", node, err)
	}
}

// runs makes /proc show slurmd, and a step of each of these jobs.
func (h *host) runs(jobs ...int) {
	testenv.Must(h, os.RemoveAll(h.Proc))
	writeFile(h, filepath.Join(h.Proc, "1/comm"), "slurmd\n")
	for _, job := range jobs {
		writeFile(h, fmt.Sprint(h.Proc, "/10", job, "/comm"), "slurmstepd\n")
		writeFile(h, fmt.Sprint(h.Proc, "/10", job, "/cmdline"), fmt.Sprintf("slurmstepd: [%d.batch]\x00\x00", job))
	}
}

// backdate makes it an hour since a job's prolog and its last claim.
func (h *host) backdate(id registry.JobID) {
	job := h.job(liveJobs, id)
	g, err := job.grant()
	g.At = g.At.Add(-time.Hour)
	testenv.Must(h, oneLine(err, job.save(g), os.Chtimes(job.path(claimFile), g.At, g.At)))
}

func TestALeaseEndsWithoutItsEpilog(t *testing.T) {
	h, server := newHost(t, "n1", twoRails()), newServer(t, "")
	h.serve(server)
	h.prolog(1)
	h.expectPorts(bothRails, 1, 0, apart)
	h.backdate(1)
	h.runs(2)
	h.prolog(2)
	expectStates(t, server, "1 idle, 2 held")
	h.expectPorts(bothRails, 2, 0, apart)

	// It was only between two steps, and others heed it before any hook has run.
	h.expectPorts("mlx5_0:1", 1, 1, firstSocket)
	h.expectPorts("mlx5_1:1", 2, 1, secondSocket)
	h.runs(1, 2)
	testenv.Must(t, h.epilog(7))
	expectStates(t, server, "1 held, 2 held")

	h.tree.Write("proc/sys/kernel/random/boot_id", "another")
	h.prolog(3)
	expectStates(t, server, "1 ended, 2 ended, 3 held")
	h.expectPorts(bothRails, 3, 0, apart)
}

func TestTheAgentEndsLeasesThatARebootWiped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, server := newHost(t, "n1", twoRails()), newServer(t, "")
		h.serve(server)
		h.prolog(1)
		testenv.Must(t, os.RemoveAll(h.StateDir))
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go h.Follow(ctx, server, time.Second, slog.New(slog.DiscardHandler))
		synctest.Wait()
		expectStates(t, server, "1 ended")
	})
}

func TestANodeForgetsJobsAfterTheRetention(t *testing.T) {
	h := newHost(t, "n1", twoRails())
	h.prolog(1)
	testenv.Must(t, h.epilog(1))
	if leases := h.leases(1); len(leases) != 1 || leases[0].State != registry.Ended {
		t.Fatalf("got %+v", leases)
	}
	testenv.Must(t, os.Chtimes(h.job(endedJobs, 1).dir, time.Time{}, time.Now().Add(-2*h.Retention)))
	h.prolog(2)
	if h.job(endedJobs, 1).has(leaseFile) {
		t.Error("it is still there")
	}
}

func TestRootPassesOnABoundedJournal(t *testing.T) {
	h, server := newHost(t, "n1", twoRails()), newServer(t, "")
	h.serve(server)
	h.prolog(1)
	path := h.job(liveJobs, 1).path(journalFile)
	writeFile(t, path, strings.Repeat("garbage\n", 2*registry.MaxJournalBytes))
	h.expect(bothRails, 1, 0, apart)
	if info, err := os.Stat(path); err != nil || info.Size() > 2*registry.MaxJournalBytes {
		t.Errorf("the journal has not been cut: %v", err)
	}
	testenv.Must(t, h.epilog(1))
	leases, err := server.Leases(t.Context(), registry.LeaseQuery{Job: 1, Journals: true})
	if steps := Steps(leases); err != nil || len(steps) != 1 || steps[0].Ranks != "0-1" {
		t.Errorf("got %+v, %v", steps, err)
	}
}

func TestFullJournalsDoNotTakeAReportPastItsLimit(t *testing.T) {
	h := newHost(t, "n1", twoRails())
	const jobs = wire.MaxMessageBytes/registry.MaxJournalBytes + 1
	for job := 1; job <= jobs; job++ {
		h.prolog(job)
		writeFile(t, h.job(liveJobs, registry.JobID(job)).path(journalFile), strings.Repeat("garbage\n", registry.MaxJournalBytes/8))
	}
	leases, err := h.unreported()
	size := 0
	for _, lease := range leases {
		size += len(lease.Journal)
	}
	if err != nil || len(leases) != jobs || size == 0 || size > wire.MaxMessageBytes/2 {
		t.Errorf("%d leases of %d have %d bytes of journals: %v", len(leases), jobs, size, err)
	}
}

func TestRootUsesNoPathThatOthersCanChange(t *testing.T) {
	dir := t.TempDir()
	for name, mode := range map[string]os.FileMode{"open": 0o777, "sticky": 0o777 | os.ModeSticky, "open/ours": 0o755, "sticky/ours": 0o755} {
		testenv.Must(t, oneLine(os.MkdirAll(filepath.Join(dir, name), 0o755), os.Chmod(filepath.Join(dir, name), mode)))
	}
	testenv.Must(t, oneLine(os.Symlink("open/ours", dir+"/bad"), os.Symlink(dir+"/sticky/ours", dir+"/good"), os.Symlink("loop", dir+"/loop")))
	cases := map[string]bool{"new/new": true, "sticky/ours": true, "good/new": true, "sticky": false, "open/ours": false, "open/new": false, "bad": false, "loop": false}
	if os.Geteuid() == 0 {
		testenv.Must(t, oneLine(os.Symlink("ours", dir+"/sticky/theirs"), os.Lchown(dir+"/sticky/theirs", 65534, -1)))
		cases["sticky/theirs"] = false
	}
	for path, want := range cases {
		if err := CheckTrusted(filepath.Join(dir, path)); (err == nil) != want {
			t.Errorf("%s: got %v", path, err)
		}
	}
	h := newHost(t, "n1", twoRails())
	h.StateDir = dir + "/open"
	mustSay(t, h.tryProlog(1), "another user could change it")
	_, err := h.task(cpuset.Of(0), taskEnv(1, 0, 0, apart)...)
	mustSay(t, err, "no snapshot")
}

func TestSettingsAsPeopleSaveThem(t *testing.T) {
	for _, name := range []string{"RAILYARD_A", "RAILYARD_B", "OTHER"} {
		t.Setenv(name, "")
	}
	t.Setenv("RAILYARD_C", "kept")
	path := writeFile(t, t.TempDir()+"/env", "\ufeff\r\n# note\rRAILYARD_A = unix:///run/%n # here\r\nOTHER=1\r\nRAILYARD_C=lost\r\nexport RAILYARD_B=\"é b\"")
	testenv.Must(t, oneLine(LoadSettings(path, "n1"), LoadSettings(path+".missing", "n1")))
	if got := os.ExpandEnv("$RAILYARD_A|$RAILYARD_B|$RAILYARD_C|$OTHER"); got != "unix:///run/n1|é b|kept|" {
		t.Errorf("got %s", got)
	}
	mustSay(t, LoadSettings(writeFile(t, path, "\nserver"), "n1"), "line 2")
}

func FuzzJournal(f *testing.F) {
	h := newHost(f, "n1", twoRails())
	h.prolog(1)
	h.step(ucx, 1, 0, apart)
	f.Add(h.leases(1)[0].Journal, h.leases(1)[0].Claim)
	f.Fuzz(func(t *testing.T, journal, claim []byte) {
		leases := []registry.Lease{{Job: 1, Host: "n1", Journal: journal, Claim: claim}}
		Summarize(leases)
		if answer, err := Explain(t.Context(), leases, Question{Rank: 1}); err == nil && (answer.Rank != 1 || len(Steps(leases)) == 0) {
			t.Errorf("got %+v", answer)
		}
	})
}
