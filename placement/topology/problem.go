package topology

import "time"

// LinkProblem is something wrong with one port of one host.
type LinkProblem struct {
	// Port is, for one that has vanished, as it was last seen.
	Port PortID
	Kind LinkSymptom
	// Detail follows the port's name in a sentence, as in "lost its link 3 times".
	Detail string
	// At is when errors or a flap were last seen, and when any other problem began. It is zero when unknown.
	At time.Time
	// Rate and Link are the port's and its card's speeds before it fell short, if they are known.
	Rate, Link Speed
	// Drained is set if an admin has already taken the port out of service.
	Drained bool
}

// LinkSymptom is how a LinkProblem shows itself. The API and JSON call it kind.
type LinkSymptom string

// The symptoms. An agent reports the first two, and the server finds the rest.
const (
	LinkErrors   LinkSymptom = "errors"
	LinkFlaps    LinkSymptom = "flaps"
	LinkSlow     LinkSymptom = "slow"
	LinkDown     LinkSymptom = "down"
	LinkVanished LinkSymptom = "vanished"
)
