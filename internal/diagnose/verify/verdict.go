package verify

import (
	"cmp"
	"maps"
	"slices"
	"strings"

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

// reason is one ground for a verdict. They are in order of gravity.
type reason int

const (
	overTCP reason = iota
	overIPoIB
	unplannedRail
	idleRail
	idleAsIs
	errorsRose
	unread
	noCounters
	countersReset
	countersFull
	portShared
	foreign
	unclearIP
	mostlyIP
	endedEarly
	tooLittle
	extraPortIdle
	idleWithoutPlan
	failedAlone
	loopedBack
	busyAlone
	sharedMemory
	allRailsUsed
	followed
)

func doubted(doubt Doubt) reason {
	return map[Doubt]reason{NoCounters: noCounters, Reset: countersReset, Full: countersFull, Shared: portShared}[doubt]
}

// wording returns the reason's verdict and its sentences, in which PORTS and HOSTS stand for those concerned.
func (r reason) wording() (Verdict, string) {
	const chooseTransport = "--transport ucx or openib makes the library use RDMA or fail; 'railyard doctor' may say why it did not."
	row := [...]struct {
		verdict Verdict
		text    string
	}{
		overTCP:   {TCP, "Traffic went over TCP in place of PORTS on HOSTS. " + chooseTransport},
		overIPoIB: {IPoIB, "Traffic went over IPoIB, which is TCP on InfiniBand, in place of RDMA on PORTS on HOSTS. " + chooseTransport},
		unplannedRail: {UnplannedRail, "The job used PORTS on HOSTS, which the plan gave to no rank. " +
			"Look for a wrapper or a configuration file that chooses devices."},
		idleRail: {IdleRail, "The planned PORTS stayed idle on HOSTS. " +
			"Look for a wrapper or a configuration file that chooses devices, unless those ranks talk to no other host."},
		idleAsIs:      {IdleRail, "The job left PORTS idle on HOSTS, which railyard would use."},
		errorsRose:    {Errors, "Errors rose on PORTS on HOSTS. Have the cable and the switch's port checked."},
		unread:        {CannotTell, "The counters of HOSTS could not be read."},
		noCounters:    {CannotTell, "Nothing counts the bytes of PORTS on HOSTS."},
		countersReset: {CannotTell, "The counters of PORTS on HOSTS were reset during the job."},
		countersFull:  {CannotTell, "The 32-bit counters of PORTS on HOSTS are stuck at their maximum; an admin can clear them with 'perfquery -R'."},
		portShared:    {CannotTell, "Another job or a file system shares PORTS on HOSTS: there was traffic while this job was not running."},
		foreign:       {CannotTell, "The bytes that the hosts sent and received do not add up, so others' traffic hides the job's on PORTS on HOSTS."},
		unclearIP: {CannotTell, "Next to nothing went through PORTS on HOSTS, and the TCP traffic may have been files or output " +
			"as well as messages."},
		mostlyIP:   {CannotTell, "The hosts sent each other more by TCP than through PORTS on HOSTS, so some ranks may have fallen back to it."},
		endedEarly: {CannotTell, "The job failed, perhaps before it came to use PORTS on HOSTS."},
		tooLittle:  {CannotTell, "The job moved too little on HOSTS to judge by; run one that sends a few MiB between hosts."},
		extraPortIdle: {CannotTell, "The job left PORTS idle on HOSTS, but each rank there used another of its ports. " +
			"That is right if the messages were small, as libraries split only large ones."},
		idleWithoutPlan: {CannotTell, "The job left PORTS idle on HOSTS. Without a plan, it is unknown whether that is a loss."},
		failedAlone:     {CannotTell, "The job failed, perhaps before its ranks on HOSTS came to talk."},
		loopedBack:      {CannotTell, "The ranks may have used TCP in place of shared memory: HOSTS sent data to itself, which output and other programs do too."},
		busyAlone:       {CannotTell, "A job on one host needs no port, yet PORTS moved data: for files, for another job, or between ranks through the card."},
		sharedMemory:    {SharedMemory, "The job ran on one host and used shared memory only, which is right."},
		allRailsUsed:    {Followed, "The job used as many rails as railyard would."},
		followed:        {Followed, "The job followed the plan: every planned port carried its traffic."},
	}[r]
	return row.verdict, row.text
}

// Finding is one ground for a verdict, and where it was found.
type Finding struct {
	Verdict Verdict  `json:"verdict"`
	Hosts   []string `json:"hosts"`
	Ports   []string `json:"ports"`
	Detail  string   `json:"detail"`

	reason reason
}

// findings holds one for each reason and port, until merged.
type findings []*Finding

// add takes "" for no host or no port. A host's findings are added together.
func (all *findings) add(r reason, host, port string) {
	ports := []string{}
	if port != "" {
		ports = append(ports, port)
	}
	i := slices.IndexFunc(*all, func(f *Finding) bool { return f.reason == r && slices.Equal(f.Ports, ports) })
	if i < 0 {
		verdict, _ := r.wording()
		i, *all = len(*all), append(*all, &Finding{Verdict: verdict, Hosts: []string{}, Ports: ports, reason: r})
	}
	if host != "" {
		(*all)[i].Hosts = append((*all)[i].Hosts, host)
	}
}

// merged joins the findings that differ only in their port, words them, and puts the gravest first.
func (all findings) merged() []Finding {
	type key struct {
		reason reason
		hosts  string
	}
	joined := map[key]*Finding{}
	for _, f := range all {
		k := key{f.reason, report.Hosts(f.Hosts)}
		if first := joined[k]; first != nil {
			first.Ports = append(first.Ports, f.Ports...)
		} else {
			joined[k] = f
		}
	}
	var list []Finding
	for _, k := range slices.SortedFunc(maps.Keys(joined), func(a, b key) int {
		return cmp.Or(cmp.Compare(a.reason, b.reason), cmp.Compare(a.hosts, b.hosts))
	}) {
		f := *joined[k]
		slices.Sort(f.Ports)
		_, text := f.reason.wording()
		f.Detail = strings.NewReplacer("PORTS", cmp.Or(strings.Join(f.Ports, ", "), "RDMA"), "HOSTS", cmp.Or(k.hosts, "the hosts")).Replace(text)
		list = append(list, f)
	}
	return list
}
