package slurm

import "testing"

func TestTheHooksFollowTheSitesRemoteFactor(t *testing.T) {
	const costly = connected + "remote_factor = 0.5\n"
	for name, arrange := range map[string]func(*host){
		"on the node":   func(h *host) { h.site = costly },
		"on the server": func(h *host) { h.serve(newServer(t, costly)) },
	} {
		t.Run(name, func(t *testing.T) {
			h, together := newHost(t, "n1", twoRails()), []int{0, 1}
			arrange(h)
			h.prolog(1, "SLURM_JOB_NUM_NODES=1", "SLURM_NODELIST=n1", "SLURM_JOB_CPUS_PER_NODE=16")
			h.expect("mlx5_0:1 mlx5_0:1", 1, 0, together, "RAILYARD_PORTS_PER_RANK=1")
			h.expect(bothRails, 1, 1, together, "RAILYARD_PORTS_PER_RANK=1", "RAILYARD_REMOTE_FACTOR=1")
		})
	}
}
