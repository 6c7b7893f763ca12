package report

import (
	"io"
	"time"

	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/topology"
)

type nodeJSON struct {
	Host               string       `json:"host"`
	ObservedAt         *time.Time   `json:"observed_at"`
	Stale              bool         `json:"stale"`
	Sockets            []cpuset.Set `json:"sockets"`
	Cores              int          `json:"cores"`
	AllowedCPUs        cpuset.Set   `json:"allowed_cpus"`
	DistancesEstimated bool         `json:"distances_estimated"`
	PortsKnown         bool         `json:"ports_known"`
	Slingshot          bool         `json:"slingshot"`
	NUMA               []numaJSON   `json:"numa"`
	Ports              []portJSON   `json:"ports"`
	GPUs               []gpuJSON    `json:"gpus"`
}

type numaJSON struct {
	ID      int        `json:"id"`
	CPUs    cpuset.Set `json:"cpus"`
	Sockets []int      `json:"sockets"`
}

type portJSON struct {
	Name            string             `json:"name"`
	PCI             string             `json:"pci"`
	Card            string             `json:"card"`
	State           topology.PortState `json:"state"`
	Network         topology.Network   `json:"network"`
	Fabric          string             `json:"fabric"`
	Rate            topology.Speed     `json:"rate_gbps"`
	Link            topology.Speed     `json:"pcie_gbps"`
	CapableLink     topology.Speed     `json:"capable_pcie_gbps"`
	Netdev          string             `json:"netdev"`
	Virtual         bool               `json:"virtual"`
	Driver          string             `json:"driver"`
	Unfit           topology.Unfitness `json:"unfit"`
	SharesCableWith string             `json:"shares_cable_with"`
	BondMembers     *int               `json:"bond_members"`
	LID             *uint32            `json:"lid"`
	GUID            string             `json:"guid"`
	ExcludedBy      string             `json:"excluded_by"`
	Drain           *drainJSON         `json:"drain"`
	localityJSON
}

type gpuJSON struct {
	Index  int                `json:"index"`
	Vendor topology.GPUVendor `json:"vendor"`
	PCI    string             `json:"pci"`
	localityJSON
}

// localityJSON is empty, never near or zero, when the locality is unknown.
type localityJSON struct {
	NUMA      []int                     `json:"numa"`
	Distances map[int]topology.Distance `json:"distances"`
}

type drainJSON struct {
	Port   string     `json:"port"`
	Reason string     `json:"reason"`
	By     string     `json:"by"`
	At     *time.Time `json:"at"`
}

// NodeJSON writes what Node shows, and the rest of what is known of the host.
func NodeJSON(w io.Writer, host *topology.Host) error {
	node := host.Topology
	doc := nodeJSON{
		Host: host.Name, ObservedAt: timeOrNull(host.ObservedAt), Stale: host.Stale,
		Sockets: orEmpty(node.Sockets), Cores: len(node.Cores), AllowedCPUs: node.Allowed, DistancesEstimated: node.DistancesEstimated(),
		PortsKnown: !node.IOUnknown, Slingshot: node.Slingshot, NUMA: []numaJSON{}, Ports: []portJSON{}, GPUs: []gpuJSON{},
	}
	for _, numa := range node.NUMA {
		doc.NUMA = append(doc.NUMA, numaJSON{ID: numa.ID, CPUs: numa.CPUs, Sockets: orEmpty(numa.Sockets)})
	}
	for _, port := range node.Ports() {
		address := host.AddressOf(port)
		entry := portJSON{
			Name: port.Name(), PCI: port.PCI, Card: port.Card.PCI, State: port.State,
			Network: port.Fabric.Network, Fabric: port.Fabric.String(),
			Rate: port.Rate, Link: port.Card.Link, CapableLink: port.Card.CapableLink,
			Netdev: port.Netdev, Virtual: port.Virtual, GUID: address.GUID, ExcludedBy: port.ExcludedBy,
			Driver: port.Driver, Unfit: node.WhyUnfit(port), Drain: drainOf(port.Port), localityJSON: localityOf(node, port.Card.Attachment),
		}
		if half, shared := node.OtherHalf(port); shared {
			entry.SharesCableWith = half.Name()
		}
		if port.BondMembers > 0 {
			entry.BondMembers = &port.BondMembers
		}
		if address.LID != 0 {
			entry.LID = &address.LID
		}
		doc.Ports = append(doc.Ports, entry)
	}
	for _, gpu := range node.GPUs {
		doc.GPUs = append(doc.GPUs, gpuJSON{Index: gpu.Index, Vendor: gpu.Vendor, PCI: gpu.PCI, localityJSON: localityOf(node, gpu.Attachment)})
	}
	return JSON(w, doc)
}

func localityOf(node *topology.Node, device topology.Attachment) localityJSON {
	locality := localityJSON{NUMA: orEmpty(device.NUMA), Distances: map[int]topology.Distance{}}
	for from, numa := range node.NUMA {
		if distance := node.DistanceTo(from, device); distance.Known() {
			locality.Distances[numa.ID] = distance
		}
	}
	return locality
}

func drainOf(port *topology.Port) *drainJSON {
	if port.Drain == nil {
		return nil
	}
	return &drainJSON{Port: port.Name(), Reason: port.Drain.Reason, By: port.Drain.By, At: timeOrNull(port.Drain.At)}
}

func timeOrNull(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	t = t.UTC().Truncate(time.Second)
	return &t
}
