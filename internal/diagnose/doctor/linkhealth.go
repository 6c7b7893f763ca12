package doctor

import (
	"slices"
	"time"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// linkHealth passes on what the agents and the server have seen over time, which no single look can show.
// It only warns: one restart of a switch raises the counters of every host on it.
func linkHealth(s *Subject) Finding {
	watched := lists.Where(s.Hosts, func(host topology.Host) bool { return host.Heartbeat > 0 })
	var findings []Finding
	for _, group := range report.LinkProblems(watched, time.Now()) {
		if !group.Drained {
			findings = append(findings, Warn.because("%s: %s %s.", report.Hosts(group.Hosts), group.Port, group.Text).
				fixedBy("%s", group.Advice+verbatim(group.Command)))
		}
	}
	switch {
	case len(findings) > 0:
		return gravest(findings...)
	case len(s.withCards) == 0:
		return s.noDevice()
	case len(watched) == 0:
		return Skipped.because("Only railyard agent sees errors and flaps over time; run one, and name its server.")
	case len(watched) < len(s.Hosts) || slices.ContainsFunc(watched, func(host topology.Host) bool { return host.Stale }):
		return Skipped.because("No problem is known, but some hosts have no agent that reports.")
	}
	return OK.because("No port in service has made errors or flapped in the last hour, and none has gone down, slowed or vanished.")
}
