package topology

import "time"

// Host is one named host of a cluster, as the planner sees it.
type Host struct {
	Name string
	// Topology has the site's rules and the drains applied.
	Topology *Node
	// Addresses is left out of lists, unless they ask for it.
	Addresses []Address
	// ObservedAt is when the port states were read. It is zero when unknown.
	ObservedAt time.Time
	// Heartbeat is how often the host's agent reports. It is zero without an agent.
	Heartbeat time.Duration
	// Stale is set when the host's agent has gone quiet.
	Stale bool
	// Misfit, in a list, says why the site's rules cannot be applied to the host.
	// Topology is then without them, and no job can be planned there.
	Misfit string
	Board  Board
	// Problems is what is wrong with the host's links. Only a list has the links that were slow from the start.
	Problems []LinkProblem
	// UnmatchedRules, in a list, says what in the site's rules matches nothing on any host. It is the same for all.
	UnmatchedRules []string
}

// AddressOf is zero when the source gives the port no address.
func (h *Host) AddressOf(port PortRef) Address {
	name := port.Name()
	for _, address := range h.Addresses {
		if address.Port == name {
			return address
		}
	}
	return Address{}
}
