package rank

import (
	"testing"

	"github.com/railyard-hpc/railyard/client/launch"
)

func TestAHostThatChoosesAloneKeepsOpenMPIsPML(t *testing.T) {
	// A job on one host has no other host to disagree with.
	for size, want := range map[int]string{2: "18", 4: ""} {
		r := request(twoSockets(), t.TempDir(), onCores(0, 8), 0)
		r.Size, r.Settings.Library = size, launch.Library{Family: launch.OpenMPI, Version: []int{5}}
		for _, port := range r.Node.Ports() {
			port.Driver = "virtio-pci"
		}
		if d := decide(t, r); valueOf(d, "OMPI_MCA_pml_ob1_priority") != want || valueOf(d, "UCX_NET_DEVICES") == "" {
			t.Errorf("with 2 of %d ranks on the host: got %v", size, d.Variables)
		}
	}
}
