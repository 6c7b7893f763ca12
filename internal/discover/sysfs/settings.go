package sysfs

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"github.com/railyard-hpc/railyard/placement/topology"
)

// Settings is how a machine's kernel is set up for RDMA and shared memory.
// Planning needs none of it; railyard doctor does, so a capture must hold all that settings reads.
type Settings struct {
	// RAM and PageSize are in bytes, and zero when unknown.
	RAM, PageSize uint64
	// MLX4 holds those of log_num_mtt and log_mtts_per_seg that mlx4_core has. It is nil unless that module drives a card.
	MLX4 map[string]string
	// PtraceScope is nil without the Yama security module.
	PtraceScope *int
	// Devices holds those of /dev/knem and /dev/xpmem that exist, by name.
	Devices map[string]DeviceFile
	// SingleLane marks, by device:number, the ports whose link is one lane wide.
	SingleLane map[string]bool
	// AnswersForOthers holds, by device:number, the ports that share an IPv4 subnet with another and whose ARP
	// settings are known. It is true for a port that answers ARP requests for the other's address too.
	AnswersForOthers map[string]bool
	// DeadBondMembers holds, by device:number, the links of a port's bond that are down.
	DeadBondMembers map[string][]string
	// Driverless describes the InfiniBand and Omni-Path functions that have no RDMA device.
	Driverless []string
}

const (
	mappingsFile  = "proc/self/smaps"
	pageSizeLabel = "KernelPageSize:"
)

// DeviceFile says who may open a device.
type DeviceFile struct {
	Mode  fs.FileMode
	Group uint32
}

// ReadSettings returns the settings of the machine under root, whose topology is node.
func ReadSettings(root string, node *topology.Node) (*Settings, error) {
	t, err := openTree(root)
	if err != nil {
		return nil, err
	}
	defer t.close()
	s := t.settings(node)
	return s, withGHW(root, func(ctx context.Context) { s.RAM, s.Driverless = totalMemory(ctx, node), t.driverless(ctx, node) })
}

// settings reads all but what comes from ghw.
func (t *tree) settings(node *topology.Node) *Settings {
	s := &Settings{
		Devices:          map[string]DeviceFile{},
		SingleLane:       map[string]bool{},
		AnswersForOthers: map[string]bool{},
		DeadBondMembers:  map[string][]string{},
	}
	_, pageSize, _ := strings.Cut(t.text(mappingsFile), pageSizeLabel)
	_, _ = fmt.Sscan(pageSize, &s.PageSize) // else it stays unknown
	s.PageSize <<= 10
	const mlx4Dir = "sys/module/mlx4_core/parameters"
	if _, loaded := t.list(mlx4Dir); loaded && slices.ContainsFunc(node.Ports(), mayBeMLX4) {
		s.MLX4 = map[string]string{}
		for _, name := range []string{"log_num_mtt", "log_mtts_per_seg"} {
			if _, present := t.stat(mlx4Dir + "/" + name); present {
				s.MLX4[name] = t.text(mlx4Dir + "/" + name)
			}
		}
	}
	if scope, stated := t.number("proc/sys/kernel/yama/ptrace_scope"); stated {
		s.PtraceScope = &scope
	}
	for _, name := range []string{"knem", "xpmem"} {
		if info, present := t.stat("dev/" + name); present {
			s.Devices[name] = DeviceFile{info.Mode().Perm(), info.Sys().(*syscall.Stat_t).Gid}
		}
	}
	for _, port := range t.ports() {
		s.SingleLane[port.name()] = strings.Contains(t.text(portPath(port.device, port.Number)+"/rate"), "(1X")
		if len(port.deadMembers) > 0 {
			s.DeadBondMembers[port.name()] = port.deadMembers
		}
		ignore, ignoreKnown := t.ipv4Setting(port.sharesOn, "arp_ignore")
		filter, filterKnown := t.ipv4Setting(port.sharesOn, "arp_filter")
		if ignoreKnown && filterKnown {
			// arp_ignore 1 and 2 answer only for the interface's own addresses, and 8 for none.
			s.AnswersForOthers[port.name()] = filter == 0 && !slices.Contains([]int{1, 2, 8}, ignore)
		}
	}
	return s
}

// mayBeMLX4 matters because OFED loads mlx4_core whatever the cards are.
func mayBeMLX4(port topology.PortRef) bool { return port.Driver == "mlx4_core" || port.Driver == "" }
