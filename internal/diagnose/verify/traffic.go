package verify

import (
	"path"
	"slices"
	"time"

	"github.com/railyard-hpc/railyard/placement"
)

// Traffic is the bytes that a port or an interface moved.
type Traffic struct{ Sent, Received uint64 }

func (t Traffic) total() uint64 { return t.Sent + t.Received }

func (t Traffic) plus(u Traffic) Traffic { return Traffic{t.Sent + u.Sent, t.Received + u.Received} }

func (t Traffic) less(u Traffic) Traffic {
	return Traffic{t.Sent - min(t.Sent, u.Sent), t.Received - min(t.Received, u.Received)}
}

// within cuts t down to what so many packets of that size can hold.
func (t Traffic) within(packets Traffic, size uint64) Traffic {
	return Traffic{min(t.Sent, packets.Sent*size), min(t.Received, packets.Received*size)}
}

// Doubt says why a count is not simply the job's traffic. It is empty when it is.
type Doubt string

// The doubts.
const (
	NoCounters Doubt = "no-counters"
	// Reset counters fell during the job.
	Reset Doubt = "reset"
	// Full counters reached their maximum, so the traffic is a lower bound.
	Full Doubt = "full"
	// Shared ports were also busy while the job was not running.
	Shared Doubt = "shared"
)

func (d Doubt) hidesCount() bool { return d == NoCounters || d == Reset }

// Host is what was planned for one host, and what it moved.
type Host struct {
	Name string
	// Read is false when either reading lacks the host. Only planned ports are listed then.
	Read bool
	// Launches is set on the host where the launcher runs, which the ranks' output flows to.
	Launches   bool
	Ports      []Port
	Interfaces []Interface

	layout   *placement.Layout
	loopback Traffic
}

// Port is an RDMA port. Its traffic leaves out IP's.
type Port struct {
	Name   string
	Active bool
	// Ranks counts those that the plan gives the port, and Share is their part of the host's traffic.
	Ranks int
	Share float64
	Traffic
	Doubt Doubt
	// Errors says by how much each error counter rose, of those that did.
	Errors map[string]uint64
	// Use is set by Judge.
	Use Use

	// largeMessages is set when the port's packets were nearly all full.
	largeMessages bool
}

// Interface is a network interface. Its traffic leaves out RDMA's.
type Interface struct {
	Name  string
	IPoIB bool
	Traffic
	Doubt Doubt

	packets Traffic
}

// ipoibHeaders bounds what the port counts beyond the interface's bytes: each packet's headers, and the acknowledgements
// of those that go the other way. It goes by the bytes too, as the card may cut one packet into many.
func (n *Interface) ipoibHeaders() Traffic {
	const perPacket = 80
	sent, received := max(n.Sent/16, perPacket*n.packets.Sent), max(n.Received/16, perPacket*n.packets.Received)
	return Traffic{sent + received/2, received + sent/2}
}

// The largest packets, with their headers.
const (
	largestRoCEPacket = 4096 + 128
	largestFrame      = 9216
)

func (c counts) since(earlier counts) (Traffic, Doubt) {
	moved := Traffic{c.sent, c.received}.less(Traffic{earlier.sent, earlier.received})
	switch {
	case !c.known || !earlier.known:
		return Traffic{}, NoCounters
	case c.sent < earlier.sent || c.received < earlier.received:
		return Traffic{}, Reset
	case c.full:
		return moved, Full
	}
	return moved, ""
}

// observe returns what a host moved between the reader before the job and the one after it.
func observe(before, after *Answer, took time.Duration) Host {
	host := between(&before.samples[1], &after.samples[0])
	for _, answer := range []*Answer{before, after} {
		others := between(&answer.samples[0], &answer.samples[1])
		if explains(others.loopback, host.loopback, took) {
			host.loopback = Traffic{}
		}
		for _, port := range others.Ports {
			if p := host.port(port.Name); p != nil && !p.Doubt.hidesCount() && explains(port.Traffic, p.Traffic, took) {
				p.Doubt = Shared
			}
		}
		for _, nic := range others.Interfaces {
			if n := host.nic(nic.Name); n != nil && explains(nic.Traffic, n.Traffic, took) {
				n.Doubt = Shared
			}
		}
	}
	return host
}

// explains reports whether others' traffic, if it went on during the job at the rate
// seen in the reader's pause, would be a quarter or more of what was counted for the job.
func explains(inPause, counted Traffic, took time.Duration) bool {
	const readersOwn = 64 << 10
	return inPause.total() >= readersOwn && 4*float64(inPause.total())*float64(max(took, pause))/float64(pause) >= float64(counted.total())
}

func between(earlier, later *sample) Host {
	host := Host{Read: true}
	host.loopback, _ = later.loopback.since(earlier.loopback)
	for _, nic := range later.interfaces {
		if i := slices.IndexFunc(earlier.interfaces, func(n interfaceSample) bool { return n.name == nic.name }); i >= 0 {
			moved, doubt := nic.bytes.since(earlier.interfaces[i].bytes)
			packets, _ := nic.packets.since(earlier.interfaces[i].packets)
			host.Interfaces = append(host.Interfaces, Interface{nic.name, nic.ipoib, moved, doubt, packets})
		}
	}
	for _, port := range later.ports {
		if i := slices.IndexFunc(earlier.ports, func(p portSample) bool { return p.name == port.name }); i >= 0 {
			host.addPort(earlier.ports[i], port)
		}
	}
	// Some drivers count RDMA as their interface's traffic, so cap that at what TCP's segments can hold.
	if segments, doubt := later.segments.since(earlier.segments); doubt == "" {
		for i, nic := range host.Interfaces {
			if !nic.IPoIB {
				// The kernel merges received segments into packets of up to 64 KiB before it counts them.
				host.Interfaces[i].Traffic = nic.within(Traffic{segments.Sent, 8 * segments.Received}, largestFrame)
			}
		}
	}
	return host
}

// addPort separates the port's RDMA bytes from the IP bytes on its wire. h must have its interfaces already.
func (h *Host) addPort(earlier, later portSample) {
	port := Port{Name: later.name, Active: earlier.active, Errors: map[string]uint64{}}
	port.Traffic, port.Doubt = later.bytes.since(earlier.bytes)
	packets, packetsDoubt := later.packets.since(earlier.packets)
	for name := range later.errors {
		if later.errors[name] > earlier.errors[name] {
			port.Errors[path.Base(name)] = later.errors[name] - earlier.errors[name]
		}
	}
	for _, name := range later.beside {
		switch nic := h.nic(name); {
		case nic == nil:
		case later.tie == tieIPoIB:
			port.Traffic = port.less(nic.plus(nic.ipoibHeaders()))
		case later.tie == tieSoftware:
			port.Traffic, port.Doubt = nic.Traffic, nic.Doubt
			if packetsDoubt == "" {
				port.Traffic = port.within(packets, largestRoCEPacket)
			}
			fallthrough
		default:
			nic.Traffic = nic.less(port.Traffic)
		}
	}
	port.largeMessages = packetsDoubt == "" && (nearlyFull(port.Sent, packets.Sent) || nearlyFull(port.Received, packets.Received))
	h.Ports = append(h.Ports, port)
}

// nearlyFull reports whether the mean packet is 4/5 of the largest, which leaves room for
// acknowledgements. With an MTU under 4096 it is never true.
func nearlyFull(bytes, packets uint64) bool {
	return packets > 0 && bytes/packets >= largestRoCEPacket*4/5
}

func (h *Host) port(name string) *Port {
	if i := slices.IndexFunc(h.Ports, func(p Port) bool { return p.Name == name }); i >= 0 {
		return &h.Ports[i]
	}
	return nil
}

func (h *Host) nic(name string) *Interface {
	if i := slices.IndexFunc(h.Interfaces, func(n Interface) bool { return n.Name == name }); i >= 0 {
		return &h.Interfaces[i]
	}
	return nil
}
