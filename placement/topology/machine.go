package topology

import (
	"strings"
	"unicode"
)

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

// Label makes a name that a switch or a file gave itself fit for Leaf.Name or Fabric.Dump.
func Label(name string) string {
	name = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return -1
		}
		return r
	}, name)
	return strings.ToValidUTF8(name[:min(len(name), maxLabel)], "")
}
