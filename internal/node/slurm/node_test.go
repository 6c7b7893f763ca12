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
	"github.com/railyard-hpc/railyard/internal/node/rank"
	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/wire"
	"github.com/railyard-hpc/railyard/placement/cluster"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/topology"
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
	late, err := server.Leases(t.Context(), cluster.LeaseQuery{Job: 3, Journals: true})
	testenv.Must(t, err)
	answer, err := Explain(late, Question{Device: "mlx5_0"})
	if testenv.Must(t, err); !strings.Contains(answer.Ports[0].Detail, "flaps") || !strings.Contains(late[0].Note, "no server answers") {
		t.Errorf("got %+v and the note %q", answer.Ports, late[0].Note)
	}
}

func expectStates(t *testing.T, server client.Client, want string) {
	t.Helper()
	var states []string
	for job := range cluster.JobID(9) {
		leases, err := server.Leases(t.Context(), cluster.LeaseQuery{Job: job + 1})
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

// backdate makes it an hour since a job's prolog.
func (h *host) backdate(id cluster.JobID) {
	job := h.job(liveJobs, id)
	g, err := job.grant()
	g.At = g.At.Add(-time.Hour)
	testenv.Must(h, oneLine(err, job.save(g)))
}

func TestALeaseEndsWithoutItsEpilog(t *testing.T) {
	h, server := newHost(t, "n1", twoRails()), newServer(t, "")
	h.serve(server)
	h.prolog(1)
	h.backdate(1)
	h.runs(2)
	h.prolog(2)
	expectStates(t, server, "1 idle, 2 held")

	// It was only between two steps.
	h.runs(1, 2)
	testenv.Must(t, h.epilog(7))
	expectStates(t, server, "1 held, 2 held")

	h.tree.Write("proc/sys/kernel/random/boot_id", "another")
	h.prolog(3)
	expectStates(t, server, "1 ended, 2 ended, 3 held")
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
	if leases := h.leases(1); len(leases) != 1 || leases[0].State != cluster.Ended {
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
	leases, err := server.Leases(t.Context(), cluster.LeaseQuery{Job: 1, Journals: true})
	if steps := Steps(leases); err != nil || len(steps) != 1 || steps[0].Ranks != "0-1" {
		t.Errorf("got %+v, %v", steps, err)
	}
}

func TestFullJournalsDoNotTakeAReportPastItsLimit(t *testing.T) {
	h := newHost(t, "n1", twoRails())
	const jobs = wire.MaxMessageBytes/registry.MaxJournalBytes + 1
	for job := 1; job <= jobs; job++ {
		h.prolog(job)
		writeFile(t, h.job(liveJobs, cluster.JobID(job)).path(journalFile), strings.Repeat("garbage\n", registry.MaxJournalBytes/8))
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
	for _, name := range []string{"RAILYARD_SERVER", "RAILYARD_SITE", "OTHER"} {
		t.Setenv(name, "")
	}
	t.Setenv("RAILYARD_ROOT", "kept")
	path := writeFile(t, t.TempDir()+"/env", "\ufeff\r\n# note\rRAILYARD_SERVER = unix:///run/%n # here\r\nOTHER=1\r\nRAILYARD_ROOT=lost\r\nexport RAILYARD_SITE=\"é b\"")
	load := func(path string) error { return oneLine(LoadSettings(path, "n1")) }
	testenv.Must(t, oneLine(load(path), load(path+".missing")))
	if got := os.ExpandEnv("$RAILYARD_SERVER|$RAILYARD_SITE|$RAILYARD_ROOT|$OTHER"); got != "unix:///run/n1|é b|kept|" {
		t.Errorf("got %s", got)
	}
	mustSay(t, load(writeFile(t, path, "\nserver")), "line 2")
	for _, name := range []string{"RAILYARD_POLCY", "RALYARD_POLICY", "POLICY", "railyard_policy"} {
		mustSay(t, load(writeFile(t, path, name+"=off")), name+", which is no setting")
	}
}

func TestDecisionsFollowTheSlotWhenNamesAreSwapped(t *testing.T) {
	before, after := twoRails(), twoRails()
	before.Cards[0].Ports[0].Drain, before.Cards[1].Ports[0].ExcludedBy = &topology.Drain{Reason: "flaps"}, "rule 1"
	after.Cards[0].Ports[0].Device, after.Cards[1].Ports[0].Device = "mlx5_1", "mlx5_0"
	if ports := after.WithDecisionsOf(before).Ports(); ports[0].Drain == nil || ports[1].Drain != nil || ports[0].ExcludedBy != "" || ports[1].ExcludedBy == "" {
		t.Errorf("got %+v and %+v", *ports[0].Port, *ports[1].Port)
	}
}

func TestAFirstStepDoesNotVouchForItsJob(t *testing.T) {
	h, server := newHost(t, "n1", twoRails()), newServer(t, connected)
	machine, err := sysfs.Read(h.Root)
	testenv.Must(t, oneLine(err, server.Report(t.Context(), "n1", machine, time.Hour), server.Report(t.Context(), "n2", machine, time.Hour)))
	h.serve(server)
	for nodes, want := range map[int]string{2: "true 8", 3: "false 0"} {
		h.prolog(nodes, fmt.Sprint("SLURM_JOB_NUM_NODES=", nodes))
		if g, err := h.job(liveJobs, cluster.JobID(nodes)).grant(); err != nil || fmt.Sprint(g.Reach.Vouched, g.CPUs) != want {
			t.Errorf("two hosts of %d: got %+v, %v; want %s", nodes, g, err, want)
		}
	}
}

func TestAComponentsTasksFindItsLease(t *testing.T) {
	h := newHost(t, "n1", twoRails())
	h.prolog(14, "SLURM_HET_JOB_ID=13")
	h.expect(bothRails, 13, 0, apart)
	if steps := Steps(h.leases(14)); len(steps) != 1 || steps[0].Ranks != "0-1" {
		t.Errorf("recorded %+v", steps)
	}
}

func TestOnlyAJobsLatestRunIsShown(t *testing.T) {
	now := time.Now()
	latest := []cluster.Lease{
		{Job: 1, Host: "n2", User: "ada", Restarts: 1, State: cluster.Ended, GrantedAt: now.Add(-time.Hour), EndedAt: now},
		{Job: 1, Host: "n3", User: "ada", Restarts: 1, State: cluster.Held, GrantedAt: now},
	}
	for name, earlier := range map[string]cluster.Lease{
		"requeued from a host that died": {User: "ada", State: cluster.Unknown},
		"another user's":                 {User: "max", Restarts: 1, State: cluster.Unknown},
		"the same user's, days ago":      {User: "ada", Restarts: 1, State: cluster.Ended, EndedAt: now.Add(-72 * time.Hour)},
	} {
		earlier.Job, earlier.Host, earlier.GrantedAt = 1, "n1", now.Add(-80*time.Hour)
		if got := LatestRuns(append([]cluster.Lease{earlier}, latest...)); len(got) != 2 || got[0].Host != "n2" {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

// The journal is what the first release wrote for two steps, with mlx4_0 excluded.
func TestTheFirstReleasesJournalsAreRead(t *testing.T) {
	journal, err := os.ReadFile("testdata/first-release.journal")
	testenv.Must(t, err)
	leases := []cluster.Lease{{Job: 1, Host: "n1", Journal: journal, Claim: []byte(`{"step":"0","left":{"mlx4_1:2":0},"ports":["mlx4_1:1"]}` + "\nrest")}}
	if job, steps := Summarize(leases)[0], Steps(leases); job.Outcome != rank.Spread || len(job.Hosts[0].Ports) != 1 || len(steps) != 2 {
		t.Errorf("got %+v and %+v", job, steps)
	}
	for step, want := range map[string]string{"0": "mlx4_0:1 excluded, mlx4_0:2 excluded, mlx4_1:2 chosen", "1": "mlx4_0:1 excluded, mlx4_0:2 excluded, mlx4_1:1 chosen, mlx4_1:2 chosen"} {
		answer, err := Explain(leases, Question{Step: step, Rank: 1})
		testenv.Must(t, err)
		var got []string
		for _, port := range answer.Ports {
			got = append(got, fmt.Sprint(port.Name, " ", port.Reason))
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("step %s: got %s, want %s", step, got, want)
		}
	}
}

func FuzzJournal(f *testing.F) {
	h := newHost(f, "n1", twoRails())
	h.prolog(1)
	h.step(ucx, 1, 0, apart)
	f.Add(h.leases(1)[0].Journal, h.leases(1)[0].Claim)
	f.Fuzz(func(t *testing.T, journal, claim []byte) {
		leases := []cluster.Lease{{Job: 1, Host: "n1", Journal: journal, Claim: claim}}
		Summarize(leases)
		if answer, err := Explain(leases, Question{Rank: 1}); err == nil && (answer.Rank != 1 || len(Steps(leases)) == 0) {
			t.Errorf("got %+v", answer)
		}
	})
}
