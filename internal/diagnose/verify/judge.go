package verify

import "slices"

const (
	// leastTraffic is the least that a host must move to be judged. Setting up connections takes less.
	leastTraffic = 256 << 10
	// leastBusy is the least that a port must move to count as used.
	leastBusy = leastTraffic / 8
	// wireUpPerRank bounds what a launcher tells each host about one rank.
	wireUpPerRank = 2 << 10
	// loopbackPerRank bounds what a launcher tells each rank of its own host. Open MPI 5 takes some 200 KiB.
	loopbackPerRank = 1 << 20
	// A port is idle below 1/50 of its host's busiest, and an unplanned port is a finding from 1/10.
	idleRatio, busyRatio = 50, 10
)

// Use is what became of a port.
type Use string

// The uses.
const (
	Busy    Use = "busy"
	Idle    Use = "idle"
	Unknown Use = "unknown"
)

// judge holds the sums over all hosts. The job's own bytes are sent by one of its hosts and
// received by another, so where sent and received differ, the rest went elsewhere, as to a file server.
type judge struct {
	Run
	all                       []Host
	planned, unplanned, other Traffic
	// uncounted is set when some port's bytes are missing from those sums, and plannedUncounted when a planned one's are.
	uncounted, plannedUncounted bool
	// toLauncher is the part of other that the launcher's host received, and overIPoIB the part that IPoIB carried.
	toLauncher, overIPoIB uint64
	sightings             []sighting
}

// Judge compares a run with its plan.
func Judge(run Run) *Report {
	j := &judge{Run: run, all: run.hosts(), uncounted: run.Partial, plannedUncounted: run.Partial}
	for i := range j.all {
		j.count(&j.all[i])
	}
	for i := range j.all {
		j.judgeHost(&j.all[i])
	}
	if len(j.all) == 0 {
		j.saw(unread, "", "")
	}
	if !slices.ContainsFunc(j.sightings, func(s sighting) bool { return s.verdict != Errors }) {
		j.saw(j.success(), "", "")
	}
	return &Report{Findings: findingsOf(j.sightings), Outcome: Outcome{run.Status, run.Took.Seconds(), j.all, run}}
}

func (j *judge) saw(r reason, host, port string) {
	j.sightings = append(j.sightings, sighting{r, host, port})
}

func (j *judge) success() reason {
	switch {
	case j.oneHost():
		return sharedMemory
	case j.AsIs:
		return allRailsUsed
	}
	return followed
}

func (j *judge) oneHost() bool { return len(j.all) == 1 && !j.Partial }

func (j *judge) count(host *Host) {
	if !host.Read {
		j.uncounted, j.plannedUncounted = true, true
	}
	for _, port := range host.Ports {
		switch {
		case port.Doubt != "":
			j.uncounted = j.uncounted || port.active
			j.plannedUncounted = j.plannedUncounted || j.wants(port)
		case j.wants(port):
			j.planned = j.planned.plus(port.Traffic)
		default:
			j.unplanned = j.unplanned.plus(port.Traffic)
		}
	}
	for _, nic := range host.Interfaces {
		if nic.Doubt != "" {
			continue
		}
		j.other = j.other.plus(nic.Traffic)
		if nic.IPoIB {
			j.overIPoIB += nic.total()
		}
		if host.launches {
			j.toLauncher += nic.Received
		}
	}
}

// wants reports whether the job should use the port. Without a plan, any might do.
func (j *judge) wants(port *Port) bool { return port.Ranks > 0 || j.Plan == nil && port.active }

// balanced reports whether sent and received are within a quarter of each other.
func balanced(t Traffic) bool { return 4*max(t.Sent, t.Received) <= 5*min(t.Sent, t.Received) }

// lopsided reports whether those ports sent much more than they received, or the reverse,
// and no other port of the job's hosts makes up the difference.
func (j *judge) lopsided(part Traffic) bool {
	return part.total() >= leastTraffic && !balanced(part) && !balanced(j.planned.plus(j.unplanned))
}

// unplannedWentOutside reports whether the unplanned ports are known to have talked to something outside the job.
func (j *judge) unplannedWentOutside() bool { return !j.uncounted && j.lopsided(j.unplanned) }

// plannedWentOutside reports whether the planned ports are known to have talked to something outside the plan.
func (j *judge) plannedWentOutside() bool { return !j.plannedUncounted && j.lopsided(j.planned) }

// muchIP reports whether the hosts moved more by IP than starting the job explains.
func (j *judge) muchIP() bool {
	return j.other.total() >= uint64(len(j.all)*(leastTraffic+wireUpPerRank*j.ranks()))
}

// talkedByIP reports whether the IP traffic can only have been messages between ranks, and not files or output.
func (j *judge) talkedByIP() bool {
	mayBeOutput := j.toLauncher >= j.other.Received/10*9
	rdma := j.planned.plus(j.unplanned)
	return j.muchIP() && balanced(j.other) && !mayBeOutput && !j.Partial && busyRatio*j.other.Sent >= min(rdma.Sent, rdma.Received)
}

// busiest returns the most that the job itself is known to have moved through one port of the host, or by IP.
func (j *judge) busiest(host *Host) (most uint64) {
	for _, port := range host.Ports {
		if port.Doubt != Shared && (j.wants(port) || !j.unplannedWentOutside()) {
			most = max(most, port.total())
		}
	}
	for _, nic := range host.Interfaces {
		if nic.Doubt == "" && j.talkedByIP() {
			most = max(most, nic.total())
		}
	}
	return most
}

func (j *judge) judgeHost(host *Host) {
	most := j.busiest(host)
	for _, port := range host.Ports {
		port.Use = useOf(port, most)
		if len(port.Errors) > 0 {
			j.saw(errorsRose, host.Name, port.Name)
		}
	}
	switch {
	case !host.Read:
		j.saw(unread, host.Name, "")
	case j.oneHost():
		j.judgeOneHost(host)
	default:
		j.judgePorts(host, most)
	}
}

func useOf(port *Port, most uint64) Use {
	busy := port.total() >= leastBusy && idleRatio*port.total() >= most
	switch {
	case port.Doubt == "" && !busy:
		return Idle
	case busy && (port.Doubt == "" || port.Doubt == Full):
		return Busy
	}
	return Unknown
}

func (j *judge) judgeOneHost(host *Host) {
	if j.Status != 0 {
		j.saw(failedAlone, host.Name, "")
	}
	if host.loopback.Sent >= uint64(j.ranks())*loopbackPerRank {
		j.saw(loopedBack, host.Name, "")
	}
	for _, port := range host.Ports {
		switch {
		case port.Use == Unknown && (port.active || port.Ranks > 0):
			j.saw(doubted(port.Doubt), host.Name, port.Name)
		case port.total() >= leastTraffic:
			j.saw(busyAlone, host.Name, port.Name)
		}
	}
}

// usedAsMany reports whether the job used no fewer ports than planned, and on no fewer cards, as a card's ports share its PCIe link.
func (j *judge) usedAsMany(host *Host) bool {
	if host.layout == nil {
		return false
	}
	plannedCards, usedCards, lacking := map[int]bool{}, map[int]bool{}, 0
	for _, ref := range host.layout.Node.Ports() {
		port := host.port(ref.Name())
		if port == nil {
			continue
		}
		if port.Ranks > 0 {
			plannedCards[ref.CardIndex], lacking = true, lacking+1
		}
		if port.Use == Busy && (port.Ranks > 0 || !j.unplannedWentOutside()) {
			usedCards[ref.CardIndex], lacking = true, lacking-1
		}
	}
	return lacking <= 0 && len(usedCards) >= len(plannedCards)
}

func (j *judge) judgePorts(host *Host, most uint64) {
	if !slices.ContainsFunc(host.Ports, j.wants) {
		j.saw(j.idleReason(most), host.Name, "")
	}
	for _, port := range host.Ports {
		switch wants := j.wants(port); {
		case wants && port.Use == Unknown:
			j.saw(doubted(port.Doubt), host.Name, port.Name)
		case wants && port.Use == Idle && j.AsIs && most >= leastTraffic && j.usedAsMany(host):
			// The command chose other ports than railyard would, but no fewer.
		case wants && port.Use == Idle && most >= leastTraffic && !j.talkedByIP() && host.mayNotNeed(port.Name):
			j.saw(extraPortIdle, host.Name, port.Name)
		case wants && (port.Use == Idle || most < leastTraffic):
			j.saw(j.idleReason(most), host.Name, port.Name)
		case wants && j.plannedWentOutside():
			j.saw(foreign, host.Name, port.Name)
		case wants && j.talkedByIP() && j.other.total() > j.planned.plus(j.unplanned).total() && !j.plannedUncounted:
			j.saw(mostlyIP, host.Name, port.Name)
		case wants || j.AsIs || port.Use != Busy || port.total() < max(leastTraffic, most/busyRatio):
		case j.unplannedWentOutside():
			// A file system is free to use any port.
		case j.uncounted && !balanced(j.unplanned):
			j.saw(foreign, host.Name, port.Name)
		default:
			j.saw(unplannedRail, host.Name, port.Name)
		}
	}
}

// idleReason says why a port that should have been busy was not.
func (j *judge) idleReason(most uint64) reason {
	switch {
	case most < leastTraffic && j.muchIP() && !j.talkedByIP():
		return unclearIP
	case most < leastTraffic:
		return tooLittle
	case j.talkedByIP() && 2*j.overIPoIB > j.other.total():
		return overIPoIB
	case j.talkedByIP():
		return overTCP
	case j.Status != 0:
		return endedEarly
	case j.plannedWentOutside():
		return foreign
	case j.Plan == nil:
		return idleWithoutPlan
	case j.AsIs:
		return idleAsIs
	}
	return idleRail
}
