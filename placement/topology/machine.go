package topology

// Machine is one host as a reader found it: its Node, and what tells it from like hosts.
type Machine struct {
	// Hostname is empty when the source gives none.
	Hostname string
	Node     *Node
	// Addresses holds the ports that have any, in PCI order.
	Addresses []Address
	Board     Board
	// Problems holds the errors and flaps that the host's agent has seen. Only a report takes them.
	Problems []LinkProblem
}

// Address is how the fabric knows one port of one host.
type Address struct {
	// Port is device:number.
	Port string
	// LID is 0, which no port can have, when there is none.
	LID uint32
	// GUID is written like 0002:c903:00a0:0001, and is empty when unknown.
	GUID string
}
