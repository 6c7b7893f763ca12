package verify

import (
	"iter"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/railyard-hpc/railyard/internal/discover/sysfs"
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
	Name string `json:"name"`
	// Read is false when either reading lacks the host. Only planned ports are listed then.
	Read       bool         `json:"read"`
	Ports      []*Port      `json:"ports"`
	Interfaces []*Interface `json:"interfaces"`

	// launches is set on the host where the launcher runs, which the ranks' output flows to.
	launches bool
	layout   *placement.Layout
	loopback Traffic
}

// Port is an RDMA port. Its traffic leaves out IP's.
type Port struct {
	Name string `json:"name"`
	// Ranks counts those that the plan gives the port, and Share is their part of the host's traffic.
	Ranks   int     `json:"planned_ranks"`
	Share   float64 `json:"planned_share"`
	Use     Use     `json:"use"`
	Traffic `json:"-"`
	Doubt   Doubt `json:"doubt"`
	// Errors says by how much each error counter rose, of those that did.
	Errors map[string]uint64 `json:"errors"`

	// largeMessages is set when the port's packets were nearly all full.
	active, largeMessages bool
}

// Interface is a network interface. Its traffic leaves out RDMA's.
type Interface struct {
	Name    string `json:"name"`
	IPoIB   bool   `json:"ipoib"`
	Traffic `json:"-"`
	Doubt   Doubt `json:"doubt"`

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

// rise returns what a pair of counters has counted between two readings.
func rise(before, after sysfs.Counters, sent, received string) (Traffic, Doubt) {
	for _, name := range []string{sent, received} {
		_, knownBefore := before[name]
		if _, knownAfter := after[name]; !knownBefore || !knownAfter {
			return Traffic{}, NoCounters
		}
	}
	if after[sent] < before[sent] || after[received] < before[received] {
		return Traffic{}, Reset
	}
	return Traffic{after[sent] - before[sent], after[received] - before[received]}, ""
}

// observe returns what a host moved between the reader before the job and the one after it.
func observe(before, after *Answer, took time.Duration) Host {
	host := between(before.samples[1], after.samples[0])
	for _, answer := range []*Answer{before, after} {
		others := between(answer.samples[0], answer.samples[1])
		if explains(others.loopback, host.loopback, took) {
			host.loopback = Traffic{}
		}
		for _, port := range others.Ports {
			if p := host.port(port.Name); p != nil && !p.Doubt.hidesCount() && explains(port.Traffic, p.Traffic, took) {
				p.Doubt = Shared
			}
		}
		for _, nic := range host.Interfaces {
			if slices.ContainsFunc(others.Interfaces, func(n *Interface) bool { return n.Name == nic.Name && explains(n.Traffic, nic.Traffic, took) }) {
				nic.Doubt = Shared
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

func between(earlier, later sample) Host {
	const ipoibType, loopbackType = "32", "772"
	host := Host{Read: true, Ports: []*Port{}, Interfaces: []*Interface{}}
	for before, after := range pairs(earlier["net"], later["net"]) {
		nic, from, to := &Interface{Name: after.name, IPoIB: after.field("type") == ipoibType}, before.counters(), after.counters()
		nic.Traffic, nic.Doubt = rise(from, to, "sent", "received")
		nic.packets, _ = rise(from, to, "statistics/tx_packets", "statistics/rx_packets")
		if after.field("type") == loopbackType {
			host.loopback = nic.Traffic
		} else {
			host.Interfaces = append(host.Interfaces, nic)
		}
	}
	for before, after := range pairs(earlier["port"], later["port"]) {
		host.addPort(before, after)
	}
	// Some drivers count RDMA as their interface's traffic, so cap that at what TCP's segments can hold.
	for before, after := range pairs(earlier["tcp"], later["tcp"]) {
		segments, doubt := rise(before.counters(), after.counters(), "sent", "received")
		for _, nic := range host.Interfaces {
			if doubt == "" && !nic.IPoIB {
				// The kernel merges received segments into packets of up to 64 KiB before it counts them.
				nic.Traffic = nic.within(Traffic{segments.Sent, 8 * segments.Received}, largestFrame)
			}
		}
	}
	return host
}

// pairs yields the devices that are in both samples.
func pairs(earlier, later []device) iter.Seq2[device, device] {
	return func(yield func(device, device) bool) {
		for _, after := range later {
			if i := slices.IndexFunc(earlier, func(d device) bool { return d.name == after.name }); i >= 0 && !yield(earlier[i], after) {
				return
			}
		}
	}
}

// addPort separates the port's RDMA bytes from the IP bytes on its wire. h must have its interfaces already.
func (h *Host) addPort(before, after device) {
	port, from, to := &Port{Name: after.name, active: before.active(), Errors: map[string]uint64{}}, before.counters(), after.counters()
	if port.Traffic, port.Doubt = rise(from, to, "sent", "received"); port.Doubt == "" && to.BytesFull() {
		port.Doubt = Full
	}
	packets, packetsDoubt := rise(from, to, packetsSent, packetsReceived)
	if packetsDoubt == NoCounters {
		packets, packetsDoubt = rise(from, to, softPacketsSent, softPacketsReceived)
	}
	for name, rise := range to.RisesSince(from) {
		port.Errors[path.Base(name)] = rise
	}
	for _, nic := range h.Interfaces {
		switch {
		case slices.Contains(strings.Split(after.field("ipoib"), ","), nic.Name):
			// The port counts the interface's bytes too.
			port.Traffic = port.less(nic.plus(nic.ipoibHeaders()))
		case nic.Name == after.field("software"):
			// The interface counts all the bytes, and the port only its packets.
			if port.Traffic, port.Doubt = nic.Traffic, nic.Doubt; packetsDoubt == "" {
				port.Traffic = port.within(packets, largestRoCEPacket)
			}
			fallthrough
		case nic.Name == after.field("ethernet"):
			// With some drivers the interface counts the port's bytes too.
			nic.Traffic = nic.less(port.Traffic)
		}
	}
	port.largeMessages = nearlyFull(port.Sent, packets.Sent) || nearlyFull(port.Received, packets.Received)
	h.Ports = append(h.Ports, port)
}

// nearlyFull reports whether the mean packet is 4/5 of the largest, which leaves room for
// acknowledgements. With an MTU under 4096 it is never true.
func nearlyFull(bytes, packets uint64) bool {
	return packets > 0 && bytes/packets >= largestRoCEPacket*4/5
}

func (h *Host) port(name string) *Port {
	if i := slices.IndexFunc(h.Ports, func(p *Port) bool { return p.Name == name }); i >= 0 {
		return h.Ports[i]
	}
	return nil
}
