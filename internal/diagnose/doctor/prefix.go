package doctor

import (
	"cmp"
	"fmt"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// hostPort is a port of one of several hosts.
type hostPort struct {
	host *topology.Host
	topology.PortRef
}

func (s *Subject) name(p hostPort) string {
	if len(s.Hosts) > 1 {
		return p.Name() + " of " + p.host.Name
	}
	return p.Name()
}

// subnetPrefix finds separate fabrics with one prefix, which Open MPI takes for one fabric.
func subnetPrefix(s *Subject) Finding {
	var portsOf lists.Groups[string, hostPort]
	for h := range s.Hosts {
		for _, port := range inUse(s.Hosts[h].Topology) {
			if port.Fabric.Network == topology.InfiniBand && !port.Virtual {
				portsOf.Add(port.Fabric.SubnetPrefix, hostPort{&s.Hosts[h], port})
			}
		}
	}
	if portsOf.Len() == 0 {
		return Skipped.because("No InfiniBand port is in use.")
	}
	var findings []Finding
	for prefix, ports := range portsOf.All() {
		findings = append(findings, s.onePrefix(prefix, ports))
	}
	return gravest(findings...)
}

func (s *Subject) onePrefix(prefix string, ports []hostPort) Finding {
	if prefix == "" {
		return Skipped.because("The source gives no subnet prefix for %s.", s.name(ports[0]))
	}
	named := "prefix " + prefix
	if prefix == topology.DefaultSubnetPrefix {
		named = "default " + named
	}
	if proof := s.proofOfSeparation(ports); proof != "" {
		return Warn.because("Separate fabrics both have the %s: %s. Open MPI takes them for one, and hangs or aborts when it pairs ports that cannot reach each other.", named, proof).
			fixedBy("Give each fabric a prefix of its own in its subnet manager, and restart that while no job runs. In opensm.conf of the second fabric:%s",
				verbatim("subnet_prefix 0xfe80000000000001"))
	}
	for _, port := range ports {
		if len(ports) > 1 && port.Fabric.ManagerLID == 0 && port.Fabric.Name == "" {
			return Skipped.because("%d ports have the %s, and the source does not name their subnet managers, which would tell fabrics apart.", len(ports), named)
		}
	}
	if len(ports) == 1 {
		return OK.because("Only %s has the %s.", s.name(ports[0]), named)
	}
	return OK.because("Nothing sets the %d ports with the %s apart: not their subnet managers, their LIDs or the site file.", len(ports), named)
}

// proofOfSeparation names two ports that cannot be on one fabric, if there are such.
func (s *Subject) proofOfSeparation(ports []hostPort) string {
	type holder struct {
		hostPort
		guid string
	}
	var named, managed *hostPort
	holders := map[uint32]holder{}
	for i, port := range ports {
		if port.Fabric.Name != "" {
			if named = cmp.Or(named, &ports[i]); named.Fabric.Name != port.Fabric.Name {
				return fmt.Sprintf("the site file puts %s on %q and %s on %q", s.name(*named), named.Fabric.Name, s.name(port), port.Fabric.Name)
			}
			continue
		}
		if port.Fabric.ManagerLID != 0 {
			if managed = cmp.Or(managed, &ports[i]); managed.Fabric.ManagerLID != port.Fabric.ManagerLID {
				return fmt.Sprintf("%s has its subnet manager at LID %d and %s at LID %d", s.name(*managed), managed.Fabric.ManagerLID, s.name(port), port.Fabric.ManagerLID)
			}
		}
		// Each fabric's manager often has LID 1, but one fabric never gives a LID to two ports.
		address := port.host.AddressOf(port.PortRef)
		if address.LID == 0 {
			continue
		}
		other, taken := holders[address.LID]
		if taken && other.guid != address.GUID {
			return fmt.Sprintf("%s and %s both have LID %d", s.name(other.hostPort), s.name(port), address.LID)
		}
		holders[address.LID] = holder{port, address.GUID}
	}
	return ""
}
