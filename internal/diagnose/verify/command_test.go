package verify

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/client/launch"
	"github.com/railyard-hpc/railyard/internal/testenv"
)

func parse(t *testing.T, line string) *Command {
	t.Helper()
	c, err := ParseCommand(strings.Fields(line), func(launcher string) bool { return strings.Contains(launcher, "hydra") })
	testenv.Must(t, err)
	return c
}

func TestTheReaderTakesThePlaceOfEachProgram(t *testing.T) {
	appfile := filepath.Join(t.TempDir(), "app")
	testenv.Must(t, os.WriteFile(appfile, []byte("# sea\r\n-np 1 -H a ./sea -v\r\n\r\n-np 2 -H b ./air"), 0o644))
	for line, want := range map[string]string{
		"mpirun -np 4 -H a,b --mca pml ucx --oversubscribe ./a.out -np 9": "env mpirun -np 4 -H a,b --mca pml ucx --oversubscribe READER",
		"/opt/mpirun.openmpi -np 1 -x A=b ./sea : -np 2 env C=d ./air":    "env /opt/mpirun.openmpi -np 1 -x A=b READER : -np 2 READER",
		"mpirun --output-filename logs --tag-output --map-by=node -- a":   "env mpirun --map-by=node READER",
		"env A=b timeout 60 mpirun ./a.out":                               "env A=b mpirun READER",
		"mpirun --mca a b --app " + appfile:                               "env mpirun --mca a b -np 1 -H a READER : -np 2 -H b READER",
		"mpiexec.hydra -l -genv A b -genv C=d -ppn 2 ./a.out":             "env mpiexec.hydra -genv A b -genv C=d -ppn 2 READER",
		"srun -N2 -n 4 -oout --error err --mpi=pmix -l ./a.out -o x":      "env srun -N2 -n 4 --mpi=pmix READER",
		"srun -n 4 --multi-prog programs":                                 "env srun -n 4 READER",
		"env -u A timeout -s INT 1h nice -n 5 mpiexec-mpich-mp ./a.out":   "env mpiexec-mpich-mp READER",
		"mpirun -np": "env mpirun -np READER",
	} {
		if got := strings.Join(parse(t, line).Running([]string{"READER"}), " "); got != want {
			t.Errorf("%s\n got %s\nwant %s", line, got, want)
		}
	}
	for _, line := range []string{
		"./job.sh", "ssh n1 mpirun ./a.out", "env", ".", "./mpirunner ./a.out",
		"./mpirun.sh", "./srun-job", "./mpirun-openmpi.sh", "timeout 60 salloc -N 2 mpirun ./a.out", "env LAUNCHER=/bin/mpirun ./job.sh",
	} {
		if parse(t, line) != nil {
			t.Errorf("%s is taken for a launcher", line)
		}
	}
}

func TestScriptOptionsSpareTheJobsFiles(t *testing.T) {
	got := ScriptOptions("srun", false, strings.Fields("--comment hello -o out --mpi=pmix"))
	if want := "--comment hello --mpi=pmix"; strings.Join(got, " ") != want {
		t.Errorf("got %q, want %s", got, want)
	}
}

func TestImproved(t *testing.T) {
	plan := newCluster(t, 2).Plan
	for _, test := range []struct {
		name, line   string
		job          launch.Job
		exported     string
		start, holds string
	}{
		{
			name: "the plan's line keeps the other options", job: launch.Job{Plan: plan},
			line:  "mpirun --mca pml ob1 -np 4 -H n1:2,n2:2 --mca btl_openib_if_include mlx4_0 -x PATH ./a.out data",
			start: "mpirun --mca pml ob1 --bind-to none", holds: "-H n2:2 -x PATH env OMPI_MCA_btl_openib_if_include=mlx4_1:1 UCX_NET_DEVICES=mlx4_1:1 taskset -c 12 ./a.out data",
		},
		{
			name: "contexts of one program", job: launch.Job{Plan: plan},
			line:  "mpirun -np 2 -H n1:2 env UCX_NET_DEVICES=mlx4_0:1 ./a.out : -np 2 -H n2:2 -x UCX_NET_DEVICES=mlx4_0:1 ./a.out",
			start: "mpirun --bind-to none", holds: "UCX_NET_DEVICES=mlx4_1:1 taskset -c 12 ./a.out",
		},
		{
			name: "several programs", job: launch.Job{Plan: plan}, line: "mpirun -np 2 ./sea : -np 2 ./air", exported: "UCX_NET_DEVICES",
			start: "env -u UCX_NET_DEVICES mpirun -np 2 railyard exec -- ./sea : -np 2 railyard exec -- ./air",
		},
		{
			name: "off TCP", job: launch.Job{Settings: launch.Settings{Transport: launch.TransportUCX}}, line: "mpirun --mca btl tcp,self -np 2 ./a.out",
			start: "mpirun -np 2 railyard exec --transport ucx -- ./a.out",
		},
		{name: "srun", job: launch.Job{Plan: plan}, line: "env UCX_NET_DEVICES=mlx4_0:1 srun -n 4 ./a.out $x", start: "srun -n 4 railyard exec -- ./a.out '$x'"},
	} {
		got := parse(t, test.line).Improved(test.job, func(name string) bool { return name == test.exported })
		if !strings.HasPrefix(got, test.start) || !strings.Contains(got, test.holds) {
			t.Errorf("%s: got\n%s", test.name, got)
		}
	}
}
