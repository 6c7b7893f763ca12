package launch

import (
	"fmt"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// UCXNeedsTCP reports whether narrowing UCX_NET_DEVICES to RDMA ports would break a job with
// this UCX_TLS. That is so for tcp,sm, and also for rc_mlx5,tcp: a reliable connection is
// set up over ud or TCP, and only the aliases rc, rc_v and rc_x bring ud along.
func UCXNeedsTCP(transports string) bool {
	list, negated := strings.CutPrefix(strings.ToLower(transports), "^")
	names := func(wanted ...string) bool {
		return slices.ContainsFunc(strings.Split(list, ","), func(entry string) bool {
			name, _, _ := strings.Cut(strings.Trim(entry, `\ `), ":")
			return slices.Contains(wanted, name)
		})
	}
	if negated {
		return names("all", "ib", "ud", "ud_v", "ud_verbs")
	}
	return list != "" && !names("all", "ib", "rc", "rc_v", "rc_x", "ud", "ud_v", "ud_x", "ud_verbs", "ud_mlx5", "dc", "dc_x", "dc_mlx5", "srd")
}

// ucxPreference makes UCX send a rank's small messages through its preferred port, while large ones still use all.
//
// UCX takes the nearest port for them, and from 1.22 the fastest of equally near ones (ucp_wireup_add_am_lane).
// So it is told that the others are 1 MB/s slower. Only ports of one speed are told so, and all of them are:
// a figure that is too low leaves the stripes even, and one that is too high gives way to the cable's rate.
func ucxPreference(d devices) []Variable {
	const (
		// payload is at most what packet headers leave of a cable's rate.
		payload          = 0.9
		megabytesPerGbit = 1e9 / 8 / (1 << 20)
	)
	preferred := d.ports[d.preferred]
	megabytes := int(min(payload*preferred.Rate, placement.PCIeBandwidth(preferred.Card)) * megabytesPerGbit)
	// An unknown speed gives 0, and no real link is under 100.
	if len(d.ports) == 1 || megabytes < 100 || d.portsMayNotMeet {
		return nil
	}
	var speeds []string
	for i, port := range d.ports {
		// The setting is for a whole device, so it cannot tell a device's ports apart.
		sharesDevice := slices.ContainsFunc(d.ports[:i], func(other topology.PortRef) bool { return other.Device == port.Device })
		if sharesDevice || port.Rate != preferred.Rate || port.Card.Link != preferred.Card.Link {
			return nil
		}
		speed := megabytes - 1
		if i == d.preferred {
			speed = megabytes
		}
		speeds = append(speeds, fmt.Sprintf("%s:%dMBs", port.Device, speed))
	}
	variables := []Variable{set("UCX_IB_PCI_BW", strings.Join(speeds, ","))}
	if d.mayHideDistances() {
		variables = append(variables, set("UCX_TOPO_PRIO", "default"))
	}
	return variables
}

// mayHideDistances reports whether UCX must be kept from seeing that the preferred port is not the nearest, and
// safely can be. It would not see how far a GPU is either. And before 1.22 it would take the first device that
// the kernel found, which does no harm only if that is the preferred one or a nearest one.
func (d devices) mayHideDistances() bool {
	first := 0
	for i, port := range d.ports {
		if port.PCI < d.ports[first].PCI {
			first = i
		}
	}
	nearest := func(i int) bool { return d.distances[i] == d.distances[0] }
	return len(d.node.GPUs) == 0 && !nearest(d.preferred) && (first == d.preferred || nearest(first))
}

const (
	ob1Priority  = "OMPI_MCA_pml_ob1_priority"
	ucxMultiSend = "OMPI_MCA_pml_ucx_multi_send_nb"
	uctDevices   = "OMPI_MCA_btl_uct_memory_domains"
)

// leavesOb1 reports whether a variable is part of moving a job from ob1 to the UCX PML.
func (v Variable) leavesOb1() bool { return v.Name == ob1Priority || v.Name == ucxMultiSend }

// choicesOfOb1 lists the parameters by which a user shows that the job is meant to run on ob1.
func choicesOfOb1() []string { return []string{ob1Priority, uctDevices, "OMPI_MCA_btl"} }

// uctVariables returns what all ranks get where Open MPI 5 would send through btl/uct.
//
// That BTL opens only devices of certain names, and connects a device only to the one of the
// same name, so ranks cannot differ. Open MPI falls back to it on drivers other than mlx,
// for which it ranks libfabric at 25, ob1 at 20 and UCX at 19. With ob1 at 18, the same UCX
// transports are driven by the UCX PML, which follows the plan. A job that would have run on
// libfabric still does, and ob1 stays for where UCX finds no RDMA device.
func uctVariables(plan *placement.Plan, hosts []devices) (variables []Variable) {
	if len(hosts) == 0 || !hosts[0].openMPI() || !hosts[0].Library.From(5) || hosts[0].Transport.Forced() {
		return nil
	}
	names := []string{"mlx5_0", "mlx4_0"}
	if hosts[0].Library.From(6) {
		names = append(names, "rocep0s4", "irdma0")
	}
	opened := func(port topology.PortRef) bool { return slices.Contains(names, port.Device) }
	var fallsBack, opensBarred bool
	for _, host := range hosts {
		// All ranks must come to the same PML, so UCX must work on every host.
		if len(host.homes) == 0 || host.network != topology.InfiniBand && host.network != topology.RoCE {
			return nil
		}
		fallsBack = fallsBack || slices.ContainsFunc(host.node.Ports(), func(port topology.PortRef) bool {
			return opened(port) && !strings.HasPrefix(port.Driver, "mlx")
		})
		opensBarred = opensBarred || slices.ContainsFunc(host.barred, opened)
	}
	// Only a plan that sees all the hosts can name a device that they have in common. A rank that plans alone sees one.
	common, seesAll := commonDevice(hosts), len(plan.Hosts) > 1
	switch {
	case fallsBack && seesAll && usesOnly(plan, common):
		// btl/uct can follow this plan, and has less overhead than the PML.
		return []Variable{set(uctDevices, common)}
	case fallsBack && !UCXNeedsTCP(hosts[0].UCXTransports):
		// With multi-send on, UCX would add a handshake to small messages that ob1 sends at once.
		variables = append(variables, set(ob1Priority, "18"), set(ucxMultiSend, "0"))
	}
	if opensBarred && seesAll {
		// This is for a job that asks for ob1.
		variables = append(variables, set(uctDevices, common))
	}
	return variables
}

// usesOnly reports whether every rank has just the first port of that device.
func usesOnly(plan *placement.Plan, device string) bool {
	return !slices.ContainsFunc(plan.Layouts, func(layout placement.Layout) bool {
		return slices.ContainsFunc(layout.Seats, func(seat placement.Seat) bool {
			return len(seat.Ports) != 1 || layout.HomeName(&seat) != device+":1"
		})
	})
}

// commonDevice names a device that the job may use on every host, or "none".
func commonDevice(hosts []devices) string {
	for _, home := range hosts[0].homes {
		same := func(port topology.PortRef) bool { return port.Device == home.Device }
		// btl/uct takes mlx5_10 to mean mlx5_1 as well, and later versions the reverse.
		alike := func(port topology.PortRef) bool {
			return strings.HasPrefix(home.Device, port.Device) || strings.HasPrefix(port.Device, home.Device)
		}
		if !slices.ContainsFunc(hosts, func(host devices) bool {
			return !slices.ContainsFunc(slices.Concat(host.homes, host.nodePorts), same) || slices.ContainsFunc(host.barred, alike)
		}) {
			return home.Device
		}
	}
	return "none"
}
