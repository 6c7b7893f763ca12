package verify

import (
	"cmp"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/internal/render/report"
)

// Verdict names what happened to a job's traffic.
type Verdict string

// The verdicts.
const (
	TCP           Verdict = "tcp"
	IPoIB         Verdict = "ipoib"
	UnplannedRail Verdict = "unplanned-rail"
	IdleRail      Verdict = "idle-rail"
	Errors        Verdict = "errors"
	CannotTell    Verdict = "cannot-tell"
	SharedMemory  Verdict = "shared-memory"
	Followed      Verdict = "followed"
)

// Blames reports whether the verdict means that the job did not use the ports that it should have.
func (v Verdict) Blames() bool {
	return v == TCP || v == IPoIB || v == UnplannedRail || v == IdleRail
}

func (v Verdict) gravity() int {
	return slices.Index([]Verdict{Followed, SharedMemory, CannotTell, Errors, IdleRail, UnplannedRail, IPoIB, TCP}, v)
}

// reason is one ground for a verdict. In its text, PORTS and HOSTS stand for those concerned.
type reason struct {
	verdict Verdict
	text    string
}

const (
	chooseTransport = "--transport ucx or openib makes the library use RDMA or fail; 'railyard doctor' may say why it did not."
	lookForWrapper  = "Look for a wrapper or a configuration file that chooses devices"
)

var (
	overTCP       = reason{TCP, "Traffic went over TCP in place of PORTS on HOSTS. " + chooseTransport}
	overIPoIB     = reason{IPoIB, "Traffic went over IPoIB, which is TCP on InfiniBand, in place of RDMA on PORTS on HOSTS. " + chooseTransport}
	unplannedRail = reason{UnplannedRail, "The job used PORTS on HOSTS, which the plan gave to no rank. " + lookForWrapper + "."}
	idleRail      = reason{IdleRail, "The planned PORTS stayed idle on HOSTS. " + lookForWrapper + ", unless those ranks talk to no other host."}
	idleAsIs      = reason{IdleRail, "The job left PORTS idle on HOSTS, which railyard would use."}
	errorsRose    = reason{Errors, "Errors rose on PORTS on HOSTS. Have the cable and the switch's port checked."}
	unread        = reason{CannotTell, "The counters of HOSTS could not be read."}
	foreign       = reason{CannotTell, "The bytes that the hosts sent and received do not add up, so others' traffic hides the job's on PORTS on HOSTS."}
	unclearIP     = reason{CannotTell, "Next to nothing went through PORTS on HOSTS, and the TCP traffic may have been files or output as well as messages."}
	mostlyIP      = reason{CannotTell, "The hosts sent each other more by TCP than through PORTS on HOSTS, so some ranks may have fallen back to it."}
	endedEarly    = reason{CannotTell, "The job failed, perhaps before it came to use PORTS on HOSTS."}
	tooLittle     = reason{CannotTell, "The job moved too little on HOSTS to judge by; run one that sends a few MiB between hosts."}
	extraPortIdle = reason{CannotTell, "The job left PORTS idle on HOSTS, but each rank there used another of its ports. " +
		"That is right if the messages were small, as libraries split only large ones."}
	idleWithoutPlan = reason{CannotTell, "The job left PORTS idle on HOSTS. Without a plan, it is unknown whether that is a loss."}
	failedAlone     = reason{CannotTell, "The job failed, perhaps before its ranks on HOSTS came to talk."}
	loopedBack      = reason{CannotTell, "The ranks may have used TCP in place of shared memory: HOSTS sent data to itself, which output and other programs do too."}
	busyAlone       = reason{CannotTell, "A job on one host needs no port, yet PORTS moved data: for files, for another job, or between ranks through the card."}
	sharedMemory    = reason{SharedMemory, "The job ran on one host and used shared memory only, which is right."}
	allRailsUsed    = reason{Followed, "The job used as many rails as railyard would."}
	followed        = reason{Followed, "The job followed the plan: every planned port carried its traffic."}
)

func doubted(doubt Doubt) reason {
	return reason{CannotTell, map[Doubt]string{
		NoCounters: "Nothing counts the bytes of PORTS on HOSTS.",
		Reset:      "The counters of PORTS on HOSTS were reset during the job.",
		Full:       "The 32-bit counters of PORTS on HOSTS are stuck at their maximum; an admin can clear them with 'perfquery -R'.",
		Shared:     "Another job or a file system shares PORTS on HOSTS: there was traffic while this job was not running.",
	}[doubt]}
}

// Finding is one ground for a verdict, and where it was found.
type Finding struct {
	Verdict Verdict  `json:"verdict"`
	Hosts   []string `json:"hosts"`
	Ports   []string `json:"ports"`
	Detail  string   `json:"detail"`

	reason reason
}

// sighting is a reason that holds for one port of a host. Either name may be empty.
type sighting struct {
	reason
	host, port string
}

// findingsOf joins the sightings of one reason that are of the same hosts, and puts the gravest first.
func findingsOf(sightings []sighting) (findings []Finding) {
	type key struct {
		reason
		hosts string
	}
	var portsOf lists.Groups[key, string]
	hostsOf := map[key][]string{}
	for at, like := range lists.GroupBy(sightings, func(s sighting) sighting { return sighting{reason: s.reason, port: s.port} }).All() {
		hosts := named(lists.Map(like, func(s sighting) string { return s.host }))
		k := key{at.reason, report.Hosts(hosts)}
		hostsOf[k] = hosts
		portsOf.Add(k, at.port)
	}
	for k, ports := range portsOf.All() {
		ports = named(slices.Sorted(slices.Values(ports)))
		words := strings.NewReplacer("PORTS", cmp.Or(strings.Join(ports, ", "), "RDMA"), "HOSTS", cmp.Or(k.hosts, "the hosts"))
		findings = append(findings, Finding{k.verdict, hostsOf[k], ports, words.Replace(k.text), k.reason})
	}
	slices.SortStableFunc(findings, func(a, b Finding) int { return b.Verdict.gravity() - a.Verdict.gravity() })
	return findings
}

func named(names []string) []string {
	return lists.Where(names, func(name string) bool { return name != "" })
}
