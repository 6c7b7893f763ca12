package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// ProblemGroup is hosts that have the same problem on the same port.
type ProblemGroup struct {
	Hosts      []string
	Port, Text string
	Drained    bool
	// Advice leads up to Command, which drains the port.
	Advice, Command string
}

// LinkProblems folds the hosts' problems, so that a switch's restart takes one line.
func LinkProblems(hosts []topology.Host, now time.Time) (groups []ProblemGroup) {
	type key struct {
		port, target, detail string
		drained, vanished    bool
	}
	var hostsOf lists.Groups[key, string]
	latest := map[key]time.Time{}
	for _, host := range hosts {
		for _, p := range host.Problems {
			k := key{p.Port.Name(), drainTarget(p), p.Detail, p.Drained, p.Kind == topology.LinkVanished}
			if hostsOf.Add(k, host.Name); p.At.After(latest[k]) {
				latest[k] = p.At
			}
		}
	}
	for k, names := range hostsOf.All() {
		group := ProblemGroup{Hosts: names, Port: k.port, Text: k.detail, Drained: k.drained, Command: drainCommand(Hosts(names), k.target)}
		if !latest[k].IsZero() {
			group.Text += " (" + Age(latest[k], now) + ")"
		}
		group.Advice = "Keep the port out of new jobs until its cable, switch port or slot is mended:"
		if k.vanished {
			group.Advice = "Look for the card in lspci and dmesg, or run 'railyard node register' on its host if it was taken out on purpose. To keep it out of jobs when it returns:"
		}
		groups = append(groups, group)
	}
	return groups
}

// drainTarget names a port that has vanished by its address, as its name may have passed to another card.
func drainTarget(p topology.LinkProblem) string {
	if p.Kind == topology.LinkVanished && p.Port.PCI != "" {
		return fmt.Sprint(p.Port.PCI, ":", p.Port.Number)
	}
	return p.Port.Name()
}

func drainCommand(hosts, port string) string {
	if strings.Contains(hosts, "[") {
		hosts = "'" + hosts + "'"
	}
	return fmt.Sprintf("railyard node drain %s %s --reason 'bad link'", hosts, port)
}

// linkProblems writes a table of the problems, and then what to run.
func linkProblems(page *Page, hosts []topology.Host, now time.Time) {
	table := Table{Header: []string{"HOSTS", "PORT", "PROBLEM"}}
	var commands lists.Groups[string, string]
	for _, group := range LinkProblems(hosts, now) {
		problem := Cell{Text: group.Text, Tone: Bad}
		if group.Drained {
			problem = Cell{Text: group.Text + "; drained", Tone: Faint}
		} else {
			commands.Add(group.Advice, group.Command)
		}
		table.Rows = append(table.Rows, []Cell{{Text: Hosts(group.Hosts)}, {Text: group.Port}, problem})
	}
	if len(table.Rows) > 0 {
		page.Gap()
		page.Table(table)
	}
	for advice, lines := range commands.All() {
		page.Gap()
		page.Paragraph(Plain, "", advice)
		for _, line := range slices.Compact(slices.Sorted(slices.Values(lines))) {
			page.Verbatim("  " + line)
		}
	}
}

type problemJSON struct {
	Port    string               `json:"port"`
	Kind    topology.LinkSymptom `json:"kind"`
	Detail  string               `json:"detail"`
	At      *time.Time           `json:"at"`
	Drained bool                 `json:"drained"`
	// Command drains the port. It is empty if the port is drained.
	Command string `json:"command"`
}

func problemsJSON(host topology.Host) []problemJSON {
	problems := []problemJSON{}
	for _, p := range host.Problems {
		entry := problemJSON{Port: p.Port.Name(), Kind: p.Kind, Detail: p.Detail, At: timeOrNull(p.At), Drained: p.Drained}
		if !p.Drained {
			entry.Command = drainCommand(host.Name, drainTarget(p))
		}
		problems = append(problems, entry)
	}
	return problems
}
