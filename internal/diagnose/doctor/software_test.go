package doctor

import (
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/railyard-hpc/railyard/client/launch"
	"github.com/railyard-hpc/railyard/internal/discover/sysfs"
	"github.com/railyard-hpc/railyard/internal/render/report"
)

func TestRegisteredMemory(t *testing.T) {
	table := func(segments, perSegment string) func(*Subject) {
		return func(s *Subject) { s.setTable(segments, perSegment) }
	}
	runScenarios(t, "registered-memory", []scenario{
		{"twice the RAM", table("23", "1"), OK, "64 GiB"},
		{"as much as the RAM", table("22", "1"), Warn, "options mlx4_core log_num_mtt=23 log_mtts_per_seg=1"},
		{"a quarter of the RAM", table("20", "1"), Fail, "8 GiB (log_num_mtt=20 log_mtts_per_seg=1, pages of 4 KiB), 25% of the node's 32 GiB"},
		{"large pages", func(s *Subject) { s.setTable("20", "0"); s.System.PageSize = 64 << 10 }, OK, "64 GiB"},
		{"page size unknown", func(s *Subject) { s.System.PageSize = 0 }, OK, "4 KiB assumed"},
		{"a terabyte", func(s *Subject) { s.System.RAM = 1 << 40 }, Fail, "log_num_mtt=24 log_mtts_per_seg=5"},
		{"left to the driver", table("0", "3"), OK, "sizes its table itself"},
		{"a driver without the parameter", func(s *Subject) { delete(s.System.MLX4, "log_num_mtt") }, OK, "sizes its table itself"},
		{"more than 64 bits hold", table("63", "7"), OK, ""},
		{"not a number", table("many", "1"), Skipped, `"many"`},
		{"RAM unknown", func(s *Subject) { s.System.RAM = 0 }, Skipped, "meminfo"},
		{"another driver", func(s *Subject) { s.System.MLX4 = nil }, Skipped, "mlx4"},
	})
}

func TestModprobeLineIsTheLeastThatPasses(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		s := healthy()
		s.System.RAM = rapid.Uint64Range(1<<30, 1<<42).Draw(rt, "ram")
		s.setTable(strconv.Itoa(rapid.IntRange(1, 26).Draw(rt, "segments")), strconv.Itoa(rapid.IntRange(0, 7).Draw(rt, "per segment")))
		_, line, advised := strings.Cut(registeredMemory(s).Fix, "options mlx4_core ")
		if !advised {
			return
		}
		var segments, perSegment int
		if _, err := fmt.Sscanf(line, "log_num_mtt=%d log_mtts_per_seg=%d", &segments, &perSegment); err != nil {
			rt.Fatal(err)
		}
		if covered := uint64(4096) << (segments + perSegment); covered < 2*s.System.RAM || covered >= 4*s.System.RAM || perSegment > 7 {
			rt.Fatalf("%s covers %d", line, covered)
		}
	})
}

func TestLockedMemory(t *testing.T) {
	runScenarios(t, "locked-memory", []scenario{
		{"the kernel's default", func(s *Subject) { s.System.Lockable = new(8 * report.MiB) }, Warn, "only 8 MiB of the node's 32 GiB"},
		{"most of the RAM", func(s *Subject) { s.System.Lockable = new(30 * report.GiB) }, OK, "30 GiB"},
		{"a saved tree", func(s *Subject) { s.System.Lockable = nil }, Skipped, "running process"},
	})
}

func TestReceiveQueues(t *testing.T) {
	job := func(ranks int, queues string) func(*Subject) {
		return func(s *Subject) {
			s.Ranks, s.MPI = ranks, openMPI("3.1.4", "btl/openib btl_openib_receive_queues="+queues)
		}
	}
	runScenarios(t, "receive-queues", []scenario{
		// 8 ranks on the card, with 1,024 peers on other hosts.
		{"shared", job(1040, "S,65536,256"), OK, "128 MiB of buffers and 8192 queue pairs on a card with 8 ranks"},
		{"for each peer", job(1040, "P,65536,256"), Warn, "128 GiB of buffers"},
		{"XRC", job(1040, "X,65536,256"), OK, "and 512 queue pairs"},
		{"too many queue pairs", job(10016, sharedQueues), Warn, "--mca btl_openib_receive_queues S,2048,512,384,64:S,65536,128,96,32"},
		{"nothing fits", job(100000, sharedQueues), Warn, "UCX"},
		{"little registrable memory", func(s *Subject) { s.setTable("18", "1") }, Warn, "at most 512 MiB"},
		{"the default of 1.10", func(s *Subject) { s.MPI = openMPI("1.10", "") }, OK, "queues P,128,256"},
		{"a broken setting", job(1040, "Q,1"), Warn, `"Q,1"`},
		{"one host", job(16, "P,65536,256"), OK, "shared memory"},
		{"no job size", job(0, sharedQueues), Skipped, "--np"},
		{"no openib", func(s *Subject) { s.MPI = openMPI("5.0.3", "") }, Skipped, "no openib"},
	})
}

func TestAdvisedQueuesPass(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		s := healthy()
		s.Ranks, s.System.RAM = rapid.IntRange(1, 40000).Draw(rt, "ranks"), rapid.Uint64Range(1<<28, 1<<36).Draw(rt, "ram")
		_, advice, advised := strings.Cut(finding(t, s, "receive-queues").Fix, "btl_openib_receive_queues ")
		if !advised {
			return
		}
		var err error
		if s.ReceiveQueues, err = ParseQueues(strings.TrimSpace(advice)); err != nil || finding(t, s, "receive-queues").Status != OK {
			rt.Fatalf("%s: %v, %+v", advice, err, finding(t, s, "receive-queues"))
		}
	})
}

func TestSingleCopy(t *testing.T) {
	const absent = 0
	node := func(version, build string, scope int, knemMode fs.FileMode, knemGroup uint32) func(*Subject) {
		return func(s *Subject) {
			s.MPI, s.System.PtraceScope = openMPI(version, build), &scope
			if knemMode != absent {
				s.System.Devices["knem"] = sysfs.DeviceFile{Mode: knemMode, Group: knemGroup}
			}
		}
	}
	runScenarios(t, "single-copy", []scenario{
		{"CMA comes before knem", node("4.1.4", "vader=cma,knem", 1, 0o666, 0), OK, "will use CMA"},
		{"knem by choice", node("4.1.4", "vader=cma,knem btl_vader_single_copy_mechanism=knem", 3, 0o666, 0), OK, "will use knem"},
		{"XPMEM is not loaded", node("4.1.4", "vader=xpmem,cma", 0, absent, 0), OK, "will use CMA. There is no /dev/xpmem"},
		{"knem is loaded in vain", node("4.1.4", "vader=cma", 0, 0o666, 0), OK, "this build does not use it"},
		{"CMA is chosen and refused", node("4.1.4", "vader=cma,knem", 2, 0o666, 0), Warn, "ptrace_scope is 2"},
		{"knem for root only", node("3.1.4", "vader=knem", 0, 0o600, 0), Warn, "mode 0600"},
		{"knem for root's group", node("3.1.4", "vader=knem", 0, 0o660, 0), Warn, "mode 0660"},
		{"knem for a group", node("3.1.4", "vader=knem", 0, 0o660, 44), OK, "group 44"},
		{"knem is not loaded", node("3.1.4", "vader=knem", 0, absent, 0), Warn, "Load the knem module"},
		{"built with none", node("3.1.4", "vader=emulated", 0, absent, 0), Warn, "--with-cma"},
		{"turned off", node("4.1.4", "vader=cma btl_vader_single_copy_mechanism=none", 0, absent, 0), Warn, "turned off"},
		{"5.0", node("5.0.3", "smsc/cma smsc/knem", 1, 0o666, 0), OK, "will use CMA"},
		{"5.0 told to leave CMA", node("5.0.3", "smsc/cma smsc/knem smsc=^cma", 3, 0o666, 0), OK, "will use knem"},
		{"5.0 with CMA forbidden", node("5.0.3", "smsc/cma", 3, absent, 0), Warn, "forbids CMA"},
		{"1.8.3", node("1.8.3", "", 0, 0o666, 0), Warn, "btl_sm_use_knem"},
		{"1.8.4", node("1.8.4", "vader=knem", 0, 0o666, 0), OK, "will use knem"},
		{"build unknown", node("4.1.4", "", 0, 0o666, 0), Skipped, "/dev/knem is open to all"},
		{"build unknown, knem barred", node("4.1.4", "", 0, 0o600, 0), Warn, "chmod 666 /dev/knem"},
	})
}

func TestMPIVersion(t *testing.T) {
	with := func(version, build string) func(*Subject) {
		return func(s *Subject) { s.MPI = openMPI(version, build) }
	}
	runScenarios(t, "mpi-version", []scenario{
		{"1.10 with an unlocated card", func(s *Subject) { s.MPI, s.port(0).Card.NUMA = openMPI("1.10.0", ""), nil }, Warn, "where mlx5_0 is"},
		{"1.10 with located cards", with("1.10.0", ""), OK, "unknown distance"},
		{"2.0.0", with("2.0.0", ""), Warn, "9,000 to 3,750 MB/s"},
		{"2.0.0 without openib", with("2.0.0", "btl/openib btl=^openib"), OK, "which is off"},
		{"2.0.1", with("2.0.1", ""), OK, ""},
		{"some 2.0", with("2.0", ""), Skipped, "name the release in full"},
		{"4.x with only openib", with("4.0.5", "btl/openib btl_openib_allow_ib=false"), Warn, "--mca btl_openib_allow_ib 1"},
		{"4.x allowed to use it", with("4.0.5", "btl/openib btl_openib_allow_ib=true"), OK, "has that set"},
		{"4.x with UCX turned off", with("4.1.4", "pml/ucx pml=^ucx"), Warn, "pml = ^ucx"},
		{"4.x with libfabric", with("4.1.4", "pml/cm mtl/ofi"), OK, "libfabric"},
		{"4.x on RoCE", func(s *Subject) { s.MPI = openMPI("4.1.4", "btl/openib"); s.setRoCE(0, 1, 2, 3) }, OK, "No InfiniBand"},
		{"4.x of unknown build", with("4.1.4", ""), Skipped, "btl_openib_allow_ib"},
		{"5.0 without UCX", with("5.0.3", "pml/ob1"), Warn, "has no openib"},
		{"5.0 with UCX", with("5.0.3", "pml/ucx"), OK, "has no openib"},
		{"MPICH", func(s *Subject) { s.MPI = MPI{Library: launch.Library{Family: launch.MPICH}} }, Skipped, "mpich"},
	})
}

func FuzzParseBuild(f *testing.F) {
	f.Add("mca:btl:vader:version:mca:2.1.0\nmca:btl:vader:param:btl_vader_single_copy_mechanism:enumerator:value:1:cma\n" +
		"mca:btl:openib:version:x\nmca:btl:openib:param:btl_openib_receive_queues:value:\"P,128,256:S,65536,4\"")
	f.Fuzz(func(t *testing.T, output string) {
		s := healthy()
		s.MPI.Build = parseBuild(output)
		for _, result := range Examine(s).Checks {
			if result.Detail == "" || result.Status == Fail {
				t.Errorf("%+v", result)
			}
		}
	})
}
