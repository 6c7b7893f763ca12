package agent

import (
	"reflect"
	"strings"
	"time"

	"github.com/railyard-hpc/railyard/internal/discover/sysfs"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// watcher follows a node cheaply. It reads the whole machine only when a port
// has changed, and now and then for what the ports' files do not show.
type watcher struct {
	root string
	// recount is how often it reads the error counters.
	rescan, recount time.Duration
	// complete adds to a reading what sysfs does not hold.
	complete func(*topology.Machine)

	machine             *topology.Machine
	ports               string
	links               links
	rescanAt, recountAt time.Time
}

// look brings machine up to date and reports whether it changed.
func (w *watcher) look() (changed bool, err error) {
	// Taken before the reading, so that a change during it is seen next time.
	ports, err := sysfs.PortFingerprint(w.root)
	if err != nil {
		return false, err
	}
	now := time.Now()
	var machine *topology.Machine
	switch {
	case ports != w.ports || !now.Before(w.rescanAt):
		if machine, err = w.read(); err != nil {
			w.rescanAt = time.Time{}
			return false, err
		}
		w.complete(machine)
		w.ports, w.rescanAt = ports, now.Add(w.rescan)
	case !now.Before(w.recountAt):
		machine = new(*w.machine)
	default:
		return false, nil
	}
	counters, _ := sysfs.ReadLinkErrors(w.root, machine.Node) // if root has gone, the next look says so
	machine.Problems, w.recountAt = w.links.update(machine.Node, counters, now), now.Add(w.recount)
	if changed = !reflect.DeepEqual(machine, w.machine); changed {
		w.machine = machine
	}
	return changed, nil
}

// read reads the board only once: its firmware cannot change while it runs, and a guest's memory may do so all the time.
func (w *watcher) read() (*topology.Machine, error) {
	machine, err := sysfs.Read(w.root)
	if err != nil {
		return nil, err
	}
	machine.Node.LiftCgroup()
	if w.machine == nil {
		machine.Board = sysfs.ReadBoard(w.root, machine.Node)
	} else {
		machine.Board = w.machine.Board
	}
	return machine, nil
}

func portSummary(machine *topology.Machine) string {
	var ports []string
	for _, port := range machine.Node.Ports() {
		ports = append(ports, port.Name()+" "+string(port.State))
	}
	for _, problem := range machine.Problems {
		ports = append(ports, problem.Port.Name()+" "+problem.Detail)
	}
	if ports == nil {
		return "none"
	}
	return strings.Join(ports, ", ")
}
