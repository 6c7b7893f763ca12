package agent

import (
	"strings"
	"time"

	"github.com/railyard-hpc/railyard/internal/discover/sysfs"
	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// watcher follows a node cheaply. It reads the whole machine only when a port
// has changed, and now and then for what the ports' files do not show.
type watcher struct {
	root   string
	rescan time.Duration

	machine  *topology.Machine
	digest   registry.Digest
	ports    string
	rescanAt time.Time
}

// look brings machine up to date and reports whether it changed.
func (w *watcher) look() (changed bool, err error) {
	// Taken before the reading, so that a change during it is seen next time.
	ports, err := sysfs.Glance(w.root)
	if err != nil {
		return false, err
	}
	if ports == w.ports && time.Now().Before(w.rescanAt) {
		return false, nil
	}
	machine, err := sysfs.Read(w.root)
	if err != nil {
		w.rescanAt = time.Time{}
		return false, err
	}
	machine.Node.LiftCgroup()

	digest := registry.DigestOf(machine)
	changed = digest != w.digest
	w.machine, w.digest, w.ports, w.rescanAt = machine, digest, ports, time.Now().Add(w.rescan)
	return changed, nil
}

func portSummary(node *topology.Node) string {
	var ports []string
	for _, port := range node.Ports() {
		ports = append(ports, port.Name()+" "+string(port.State))
	}
	if ports == nil {
		return "none"
	}
	return strings.Join(ports, ", ")
}
