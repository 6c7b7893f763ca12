package launch_test

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/railyard-hpc/railyard/client/launch"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

func TestText(t *testing.T) {
	plan := solve(t, onePerSocket(), placement.Options{}, node(topology.EFA, "e%d", 1))
	for name, test := range map[string]struct {
		format launch.Format
		mpi    string
		job    launch.Job
		want   string
	}{
		"line": {format: launch.Mpirun, mpi: "openmpi", job: launch.Job{Options: []string{"-x", "A=a b", "--tag-output"}}, want: `mpirun --tag-output --bind-to none \
  -np 1 -H n1:2 -x 'A=a b' env FI_EFA_IFACE=e0 taskset -c 0 ./a.out : \
  -np 1 -H n1:2 -x 'A=a b' env FI_EFA_IFACE=e1 taskset -c 24 ./a.out
`},
		"line of two programs for 1.10": {
			format: launch.Mpirun, mpi: "openmpi-1.10", job: launch.Job{Programs: []launch.Program{{Ranks: 1, Args: []string{"a"}}, {Args: []string{"b", ":"}}}},
			want: `mpirun --bind-to none \
  -np 1 -H n1,n1 env FI_EFA_IFACE=e0 taskset -c 0 a : \
  -np 1 -H n1,n1 env FI_EFA_IFACE=e1 taskset -c 24 sh -c 'exec b :'
`,
		},
		"line with a rankfile for 5": {format: launch.Mpirun, mpi: "openmpi-5", job: launch.Job{Rankfile: "r"}, want: `mpirun --map-by 'rankfile:file=r' \
  -np 1 -H n1:2 env FI_EFA_IFACE=e0 ./a.out : \
  -np 1 -H n1:2 env FI_EFA_IFACE=e1 ./a.out
`},
		"appfile": {format: launch.Appfile, mpi: "openmpi", want: `-np 1 -H n1:2 env FI_EFA_IFACE=e0 taskset -c 0 ./a.out
-np 1 -H n1:2 env FI_EFA_IFACE=e1 taskset -c 24 ./a.out
`},
		"rankfile": {format: launch.Rankfile, mpi: "openmpi", want: "rank 0=n1 slot=0\nrank 1=n1 slot=24\n"},
		"MVAPICH": {format: launch.Mpirun, mpi: "mvapich2", want: `mpiexec -hosts n1:2 \
  -n 1 env FI_EFA_IFACE=e0 MV2_ENABLE_AFFINITY=0 taskset -c 0 ./a.out : \
  -n 1 env FI_EFA_IFACE=e1 MV2_ENABLE_AFFINITY=0 taskset -c 24 ./a.out
`},
		"Intel MPI": {format: launch.Hydra, mpi: "intelmpi", want: `mpiexec \
  -n 1 -host n1 env FI_EFA_IFACE=e0 taskset -c 0 ./a.out : \
  -n 1 -host n1 env FI_EFA_IFACE=e1 taskset -c 24 ./a.out
`},
		"srun": {format: launch.Srun, mpi: "openmpi", job: launch.Job{Programs: running("a", "%t")}, want: `# srun --ntasks=2 --nodelist=n1,n1 --distribution=arbitrary --cpu-bind=none --multi-prog THIS_FILE
0 env FI_EFA_IFACE=e0 taskset -c 0 a '%t'
1 env FI_EFA_IFACE=e1 taskset -c 24 a '%t'
`},
		"env": {format: launch.Env, mpi: "openmpi", want: `RAILYARD_RANK=0 RAILYARD_HOST=n1 RAILYARD_CPUS=0 FI_EFA_IFACE=e0
RAILYARD_RANK=1 RAILYARD_HOST=n1 RAILYARD_CPUS=24 FI_EFA_IFACE=e1
`},
	} {
		t.Run(name, func(t *testing.T) {
			test.job.Plan, test.job.Settings = plan, library(t, test.mpi)
			if diff := cmp.Diff(test.want, write(t, test.format, test.job)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestARankfileCountsThreadsForPartOfACore(t *testing.T) {
	smt := dualRail()
	smt.Cores = nil
	for _, first := range []int{0, 24} {
		for core := range 12 {
			smt.Cores = append(smt.Cores, cpuset.Of(first+core, first+core+12))
		}
	}
	spec := mapping.Spec{Ranks: 2, MapBy: mapping.MapBy{Object: mapping.HWThread}, BindTo: mapping.BindTo{Object: mapping.HWThread}}
	job := launch.Job{Plan: solve(t, spec, placement.Options{}, smt)}
	if got := write(t, launch.Rankfile, job); !strings.HasSuffix(got, "rank 0=n1 slot=0\nrank 1=n1 slot=1\n") {
		t.Errorf("got %s", got)
	}
	job.Rankfile = "r"
	for mpi, want := range map[string]string{"openmpi-4": "--rankfile r --use-hwthread-cpus", "openmpi-5": "rankfile:file=r:hwtcpus"} {
		job.Settings = library(t, mpi)
		if got := write(t, launch.Mpirun, job); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s in it", mpi, got, want)
		}
	}
}

func bigPlan(t testing.TB, hosts int) *placement.Plan {
	spec := mapping.Spec{MapBy: mapping.MapBy{Object: mapping.Core}, BindTo: mapping.BindTo{Object: mapping.Core}}
	return solve(t, spec, placement.Options{}, slices.Repeat([]*topology.Node{dualRail()}, hosts)...)
}

func TestRefusalsWriteNothingAndNameTheWayOut(t *testing.T) {
	small, big := solve(t, onePerSocket(), placement.Options{}, dualRail()), bigPlan(t, 400)
	// Only the last rank runs it, so the refusal must not wait for its turn.
	last := func(args ...string) launch.Job {
		return launch.Job{Plan: big, Programs: []launch.Program{{Ranks: big.Size() - 1, Args: []string{"a"}}, {Args: append([]string{"b"}, args...)}}}
	}
	options := func(text string) launch.Job { return launch.Job{Plan: small, Options: strings.Fields(text)} }
	forced := func(mpi string, transport launch.Transport, plan *placement.Plan) launch.Job {
		return launch.Job{Plan: plan, Settings: launch.Settings{Library: library(t, mpi).Library, Transport: transport}}
	}
	bothTransports := forced("openmpi", "ucx", small)
	bothTransports.Options = []string{"--mca", "pml", "ob1"}
	for i, test := range []struct {
		format launch.Format
		job    launch.Job
		kind   fault.Kind
		want   string
	}{
		{launch.Mpirun, launch.Job{Plan: big}, fault.TooLarge, "--format appfile"},
		{launch.Srun, launch.Job{Plan: big}, fault.TooLarge, "--launcher srun"},
		{launch.Srun, launch.Job{Plan: small, Programs: running("a", "\n")}, fault.Unsatisfiable, "--launcher srun"},
		{launch.Appfile, last(""), fault.Unsatisfiable, "--format mpirun"},
		{launch.Appfile, last("a b"), fault.Unsatisfiable, "white space"},
		{launch.Appfile, last("x//y"), fault.Unsatisfiable, "comment"},
		{launch.Appfile, last("#"), fault.Unsatisfiable, "comment"},
		{launch.Appfile, last(":"), fault.Unsatisfiable, "for its own"},
		{launch.Appfile, last("--bind-to"), fault.Unsatisfiable, "for its own"},
		{launch.Appfile, last(strings.Repeat("x", 1000)), fault.TooLarge, "1023"},
		{launch.Appfile, options("--tag-output"), fault.Invalid, "before --app"},
		{launch.Appfile, options("-wdir a#b"), fault.Unsatisfiable, "comment"},
		{launch.Appfile, forced("mpich", "", small), fault.Invalid, "--format hydra"},
		{launch.Env, options("-v"), fault.Invalid, "no place"},
		{launch.Mpirun, options("--map-by=core"), fault.Invalid, "fight the plan"},
		{launch.Mpirun, options("-np 3"), fault.Invalid, "--np"},
		{launch.Mpirun, options("--mca btl_openib_if_exclude mlx5_0"), fault.Invalid, "--exclude"},
		{launch.Mpirun, options("--mca rmaps_base_mapping_policy core"), fault.Invalid, "--map-by"},
		{launch.Mpirun, options("-x UCX_NET_DEVICES=all"), fault.Invalid, "--include"},
		{launch.Mpirun, options("--mca btl"), fault.Invalid, "lacks a value"},
		{launch.Mpirun, options(": ./b"), fault.Invalid, "--program"},
		{launch.Mpirun, bothTransports, fault.Invalid, "--transport"},
		{launch.Mpirun, forced("openmpi-5.0", "openib", small), fault.Invalid, "--transport ucx"},
		{launch.Mpirun, forced("openmpi", "ucx", solve(t, onePerSocket(), placement.Options{}, node(topology.EFA, "e%d", 1))), fault.Unsatisfiable, "EFA"},
		{launch.Mpirun, launch.Job{Plan: small, Programs: running("-x", "a")}, fault.Invalid, "--launcher-args"},
		{launch.Mpirun, launch.Job{Plan: small, Programs: running("a", "\x00")}, fault.Invalid, "NUL"},
		{launch.Mpirun, launch.Job{Plan: small, Programs: []launch.Program{{Ranks: 3, Args: []string{"a"}}}}, fault.Invalid, "their sum"},
	} {
		var text strings.Builder
		err := launch.Write(&text, test.format, test.job)
		if !errors.Is(err, test.kind) || !strings.Contains(fmt.Sprint(err), test.want) || text.Len() > 0 {
			t.Errorf("case %d: wrote %d bytes and got %v; want %s naming %q", i, text.Len(), err, test.kind, test.want)
		}
	}
}

func TestAPackedPlanGivesEachRankWhatTheEnvFormatDoes(t *testing.T) {
	kinds := []*topology.Node{dualRail(), node(topology.InfiniBand, "ib%d", 2)}
	rapid.Check(t, func(rt *rapid.T) {
		var nodes []*topology.Node
		for _, kind := range rapid.SliceOfN(rapid.IntRange(0, 1), 1, 5).Draw(rt, "nodes") {
			nodes = append(nodes, kinds[kind])
		}
		job := launch.Job{Plan: solve(rt, mapping.Spec{
			Ranks:  rapid.IntRange(1, 48*len(nodes)).Draw(rt, "ranks"),
			MapBy:  mapping.MapBy{Object: rapid.SampledFrom([]mapping.Object{mapping.Node, mapping.Socket}).Draw(rt, "by")},
			BindTo: mapping.BindTo{Object: mapping.Core},
		}, placement.Options{}, nodes...)}
		packed, err := launch.Unpack(write(t, launch.Exec, job))
		if err != nil {
			rt.Fatal(err)
		}
		for rank, line := range slices.Collect(strings.Lines(write(t, launch.Env, job))) {
			task, err := packed.Task(rank)
			got := []string{"RAILYARD_CPUS=" + task.CPUs.String()}
			for _, variable := range task.Variables {
				got = append(got, variable.Name+"="+launch.Quote(variable.Value))
			}
			if want := strings.Fields(line)[2:]; err != nil || !slices.Equal(got, want) {
				rt.Fatalf("rank %d: got %v, %v; want %v", rank, got, err, want)
			}
		}
		if _, err := packed.Task(packed.Size); !errors.Is(err, fault.NotFound) {
			rt.Fatalf("a rank past the last: %v", err)
		}
	})
}

func TestTheCommandOfAHugeJobIsShort(t *testing.T) {
	command, err := launch.NewCommand(launch.Job{Plan: bigPlan(t, 20000)}, launch.Start{
		Railyard: "railyard", Save: func([]byte) (string, error) { return "file", nil },
	})
	if line := strings.Join(command.Args, " "); err != nil || len(line) > 4000 || !strings.Contains(line, "-np 960000 railyard exec --plan") {
		t.Errorf("got %d bytes, %v: %.200s", len(line), err, line)
	}
}

func FuzzUnpack(f *testing.F) {
	var text strings.Builder
	if err := launch.Write(&text, launch.Exec, launch.Job{Plan: bigPlan(f, 2)}); err != nil {
		f.Fatal(err)
	}
	f.Add(text.String(), 50)
	f.Add(text.String()[:text.Len()-6], 0)
	f.Fuzz(func(t *testing.T, text string, rank int) {
		packed, err := launch.Unpack(text)
		if err == nil {
			_, err = packed.Task(rank)
		}
		if err != nil && !errors.Is(err, fault.BadInput) && !errors.Is(err, fault.NotFound) {
			t.Errorf("an error of no kind: %v", err)
		}
	})
}

func BenchmarkWrite48000Ranks(b *testing.B) {
	job := launch.Job{Plan: bigPlan(b, 1000)}
	for _, format := range []launch.Format{launch.Appfile, launch.Rankfile, launch.Env, launch.Exec} {
		b.Run(string(format), func(b *testing.B) {
			for b.Loop() {
				if err := launch.Write(io.Discard, format, job); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
