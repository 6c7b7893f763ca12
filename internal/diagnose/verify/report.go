package verify

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/internal/render/report"
)

// Report is the verdict on a run.
type Report struct {
	// Findings is never empty, and starts with the gravest.
	Findings []Finding `json:"findings"`
	// Command is the line that would use the idle rails, if one is known.
	Command string `json:"command"`
	Outcome
	// Without is the same job's run without the plan, if there was one.
	Without *Outcome `json:"without_plan"`
}

// Outcome is how one run ended, and what its hosts moved.
type Outcome struct {
	Status  int     `json:"exit_status"`
	Seconds float64 `json:"seconds"`
	Hosts   []Host  `json:"hosts"`

	run Run
}

// Verdict returns that of the gravest finding.
func (r *Report) Verdict() Verdict { return r.Findings[0].Verdict }

// LeftRailsIdle reports whether another line might use more rails.
func (r *Report) LeftRailsIdle() bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool {
		return len(f.Ports) > 0 && (f.Verdict.Blames() || f.reason == extraPortIdle || f.reason == idleWithoutPlan)
	})
}

// mostHostsListed is how many hosts the table lists one by one. Of more, like ports are summed.
const mostHostsListed = 8

// row is a port or an interface of one host, or the like ones of several.
type row struct {
	name, ranks, planned, remark string
	tone                         report.Tone
	counted                      bool
	// host keeps the hosts of a small job apart.
	host int
}

// hostTraffic is what a row has of the host at a position.
type hostTraffic struct {
	host int
	Traffic
}

// Print writes planned beside observed for each port, and the verdict.
func (r *Report) Print(w io.Writer) error {
	page := report.NewPage(w)
	if r.Without != nil {
		r.printComparison(page)
	} else {
		r.printTraffic(page)
	}
	for _, f := range r.Findings {
		page.Paragraph(f.Verdict.tone(), string(f.Verdict)+": ", f.Detail)
	}
	if r.Command != "" {
		page.Gap()
		page.Textf("To use the idle rails:")
		for line := range strings.SplitSeq(r.Command, "\n") {
			page.Verbatim(line)
		}
	}
	return page.Flush()
}

func (o *Outcome) printTraffic(page *report.Page) {
	table := report.Table{Header: []string{"HOST", "PORT", "RANKS", "PLANNED", "OBSERVED", "SENT", "RECEIVED", "USE"}}
	if o.run.AsIs {
		table.Header[3] = "RAILYARD"
	}
	rows, ofHost := o.rows()
	for key, like := range rows.All() {
		var sum Traffic
		var hosts []string
		var ofHosts uint64
		for _, one := range like {
			sum, hosts, ofHosts = sum.plus(one.Traffic), append(hosts, o.Hosts[one.host].Name), ofHosts+ofHost[one.host]
		}
		observed, sent, received := "-", "-", "-"
		if key.counted {
			observed = percent(float64(sum.total()) / float64(max(ofHosts, leastTraffic)))
			sent, received = report.Bytes(sum.Sent).String(), report.Bytes(sum.Received).String()
		}
		table.Rows = append(table.Rows, []report.Cell{
			{Text: report.Hosts(hosts)}, {Text: key.name}, {Text: key.ranks}, {Text: key.planned},
			{Text: observed}, {Text: sent}, {Text: received}, {Text: key.remark, Tone: key.tone},
		})
	}
	if len(table.Rows) > 0 {
		page.Table(table)
		page.Gap()
	}
}

func (v Verdict) tone() report.Tone {
	switch {
	case v.Blames():
		return report.Bad
	case v == Errors || v == CannotTell:
		return report.Caution
	}
	return report.Good
}

func percent(fraction float64) string { return fmt.Sprintf("%.0f%%", 100*fraction) }

// rows also returns all that each host moved.
func (o *Outcome) rows() (rows lists.Groups[row, hostTraffic], ofHost []uint64) {
	ofHost = make([]uint64, len(o.Hosts))
	for i, host := range o.Hosts {
		add := func(key row, moved Traffic) {
			if len(o.Hosts) <= mostHostsListed {
				key.host = i
			}
			rows.Add(key, hostTraffic{i, moved})
			ofHost[i] += moved.total()
		}
		for _, port := range host.Ports {
			add(o.portRow(host, port), port.Traffic)
		}
		for _, nic := range host.Interfaces {
			if nic.total() >= leastTraffic {
				add(interfaceRow(nic), nic.Traffic)
			}
		}
	}
	return rows, ofHost
}

func (o *Outcome) portRow(host Host, port *Port) row {
	key := row{name: port.Name, ranks: "-", planned: "-", remark: string(port.Use), counted: !port.Doubt.hidesCount()}
	if o.run.Plan != nil {
		key.ranks, key.planned = strconv.Itoa(port.Ranks), percent(port.Share)
	}
	switch {
	case !host.Read:
		key.remark, key.tone = "not read", report.Caution
	case port.Doubt != "":
		key.remark, key.tone = strings.ReplaceAll(string(port.Doubt), "-", " "), report.Caution
	case !port.active:
		key.remark = "down"
	}
	for _, counter := range slices.Sorted(maps.Keys(port.Errors)) {
		key.remark, key.tone = fmt.Sprintf("%s, %s +%d", key.remark, counter, port.Errors[counter]), report.Bad
	}
	return key
}

func interfaceRow(nic *Interface) row {
	key := row{name: nic.Name, ranks: "-", planned: "-", remark: "TCP", tone: report.Caution, counted: true}
	if nic.IPoIB {
		key.remark = "IPoIB"
	}
	if nic.Doubt != "" {
		key.remark += ", " + string(nic.Doubt)
	}
	return key
}
