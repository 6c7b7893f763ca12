//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/internal/testenv"
)

// addGPUs puts two GPUs beside each card of node.xml, and writes the program
// worker, which prints its rank's host, CPUs, ports and GPUs.
func (b *bench) addGPUs() {
	xml := b.read(b.path("node.xml"))
	for socket := range 2 {
		card, gpus := fmt.Sprintf(`<object type="PCIDev" pci_busid="0000:%d1:00.0"`, socket), ""
		for slot := 1; slot <= 2; slot++ {
			gpus += fmt.Sprintf(`<object type="PCIDev" pci_busid="0000:%d1:0%d.0" pci_type="0302 [10de:20b2] [10de:1463] a1"/>`, socket, slot)
		}
		xml = strings.Replace(xml, card, gpus+card, 1)
	}
	b.write("node.xml", xml)
	b.write("worker", `#!/bin/sh
echo "$(cat /proc/sys/kernel/hostname) $(sed -n 's/^Cpus_allowed_list:\t//p' /proc/self/status) ${UCX_NET_DEVICES%%:*} gpus=${CUDA_VISIBLE_DEVICES-all}"
`)
}

// expectLines ignores the order of the lines. In want, A and B stand for the CPUs of the two sockets.
func (b *bench) expectLines(want string, command ...string) {
	b.Helper()
	cores := twoCores(b.T)
	want = strings.NewReplacer("A", cores[0].String(), "B", cores[1].String()).Replace(want)
	got := strings.Split(strings.TrimSpace(b.run(command...)), "\n")
	if slices.Sort(got); strings.Join(got, "; ") != want {
		b.Errorf("%q:\n got %s\nwant %s", command, strings.Join(got, "; "), want)
	}
}

// startSlurmWithGPUs gives each host four made-up GPUs, which no cgroup hides. Those of type b are 1 and 2, one on each socket.
func (b *bench) startSlurmWithGPUs() {
	b.addGPUs()
	gres := ""
	for g := range 4 {
		device := fmt.Sprint("nvidia", g)
		b.must(os.Symlink("/dev/null", b.path(device)))
		gres += fmt.Sprintf("Name=gpu Type=%c File=%s\n", "abbc"[g], b.path(device))
	}
	b.write("slurm/gres.conf", gres)
	b.startSlurm("GresTypes=gpu", "NodeName=DEFAULT Gres=gpu:a:1,gpu:b:2,gpu:c:1")
}

func TestTorchrun(t *testing.T) {
	t.Parallel()
	bin := filepath.Join(testenv.Dir(t, "RAILYARD_TEST_MPI_DIR", "a folder with pytorch installed in it"), "pytorch", "bin")
	if _, err := os.Stat(filepath.Join(bin, "torchrun")); err != nil {
		testenv.Missing(t, "there is no torchrun in "+bin+"; .ci/install installs it")
	}
	b := newBench(t, library{})
	b.startSlurmWithGPUs()
	// The workers meet, so each must have kept what torchrun told it.
	b.write("train.py", `import os, subprocess, torch, torch.distributed as dist
dist.init_process_group("gloo")
total = torch.ones(1)
dist.all_reduce(total)
assert total.item() == 2 and "OMP_PLACES" not in os.environ
subprocess.run("./worker")
dist.destroy_process_group()
`)
	torchrun := words("GLOO_SOCKET_IFNAME=lo "+bin+"/torchrun --nproc-per-node 2 --master-addr 127.0.0.1 --no-python",
		words("railyard exec --topology node.xml --vars openmp -- "+bin+"/python train.py")...)
	b.expectLines("left A mlx4_0 gpus=3,0; left B mlx4_1 gpus=3,0", append(words("CUDA_VISIBLE_DEVICES=3,0"), torchrun...)...)
	b.expectLines("left A mlx4_0 gpus=1,2; left B mlx4_1 gpus=1,2", append(words("srun -w left -n1 -c2 --gres=gpu:b:2 env"), torchrun...)...)
}

func TestTheGPUsThatSlurmGave(t *testing.T) {
	t.Parallel()
	b := newBench(t, openMPI4)
	b.startSlurmWithGPUs()
	const flags = " --topology node.xml --gpus-per-rank 1 -- ./worker"
	const one = "left A mlx4_0 gpus=1; left B mlx4_1 gpus=2"
	const both = one + "; right A mlx4_0 gpus=1; right B mlx4_1 gpus=2"
	b.expectLines(one, words("srun -w left -n2 --gres=gpu:b:2 --cpu-bind=none railyard exec"+flags)...)
	b.expectLines(one, words("srun -w left -n2 --gres=gpu:b:2 --cpu-bind=cores railyard exec"+flags)...)
	b.expectLines(both, words("salloc -Q -N2 -n4 --gres=gpu:b:2 railyard run --launcher srun"+flags)...)
	b.expectLines(both, words("salloc -Q -N2 -n4 --gpus-per-task=b:1 railyard run --launcher srun"+flags)...)
	b.expectLines(both, words("salloc -Q -N2 -n4 --gres=gpu:b:2 railyard run"+flags)...)
}
