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
	// Leaf is zero unless the fabric has said where the port's cable goes.
	Leaf Leaf
}

// Leaf is the switch port at the far end of a cable.
type Leaf struct {
	// GUID is the switch's, written like Address.GUID.
	GUID string
	Name string
	Port int
}

// Board is what tells a host's mainboard from those of like hosts. No plan depends on it.
type Board struct {
	// Product is the system's name, and BIOS its firmware's version. They are empty when unknown.
	Product, BIOS string
	// Memory holds the usable bytes of each of Node.NUMA. It is nil when unknown.
	Memory []uint64
}
