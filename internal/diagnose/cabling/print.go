package cabling

import (
	"fmt"
	"strconv"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/internal/text/phrase"
)

const nameTheHosts = "run rdma-ndd on the hosts, or give their exports with --topology DIR"

// Summary says in a sentence what the fabric is made of.
func (f *Fabric) Summary() string {
	switches := fmt.Sprint(f.Switches, " switches")
	if f.Switches == 1 {
		switches = "1 switch"
	}
	text := fmt.Sprintf("%s: %s, %s, %s", f.Name, switches, phrase.Count(f.Ports, "adapter port"), phrase.Count(f.Hosts, "host"))
	if f.Unnamed > 0 {
		text += fmt.Sprintf(" (and %s without a host's name)", phrase.Count(f.Unnamed, "port"))
	}
	switch {
	case f.ByRail:
		return text + ", cabled by rail."
	case 2*f.Unnamed > f.Ports:
		return text + ". Swaps cannot be seen without names: " + nameTheHosts + "."
	}
	return text + ", not cabled by rail."
}

// Folded returns the findings with those that differ only in their hosts as one, and no more than fit a screen.
func (r *Report) Folded() (findings []Finding, leftOut int) {
	const most = 20
	for finding, like := range lists.GroupBy(r.Findings, func(f Finding) Finding { f.Host = ""; return f }).All() {
		hosts := lists.Map(like, func(f Finding) string { return f.Host })
		if finding.Host = report.Hosts(hosts); len(findings) < most || finding.ID.IsWrongCable() {
			findings = append(findings, finding)
		} else {
			leftOut += len(like)
		}
	}
	return findings, leftOut
}

// String is the finding's host and detail.
func (f Finding) String() string {
	if f.Host == "" {
		return f.Detail
	}
	return f.Host + ": " + f.Detail
}

// Print writes the report for people.
func (r *Report) Print(page *report.Page) error {
	for _, fabric := range r.Fabrics {
		page.Paragraph(report.Strong, "", fabric.Summary())
		table := report.Table{Header: []string{"RAIL", "HOSTS", "LEAVES", "LINK"}}
		for _, rail := range fabric.Rails {
			table.Rows = append(table.Rows, []report.Cell{{Text: rail.Name}, {Text: strconv.Itoa(rail.Hosts)}, {Text: strconv.Itoa(rail.Leaves)}, {Text: rail.Link}})
		}
		if table.Rows != nil {
			page.Table(table)
		}
		page.Gap()
	}
	findings, leftOut := r.Folded()
	for i, finding := range findings {
		tone := report.Caution
		if finding.ID.IsWrongCable() {
			tone = report.Bad
		}
		page.Paragraph(tone, fmt.Sprintf("%-14s", finding.ID), finding.String())
		if i+1 == len(findings) || findings[i+1].Fix != finding.Fix {
			page.Paragraph(report.Plain, "         fix: ", finding.Fix)
		}
	}
	if leftOut > 0 {
		page.Textf("And %d more, which --format json lists.", leftOut)
	}
	if !r.HasWrongCable() {
		page.Paragraph(report.Good, "", "No cable was found in a wrong port.")
	}
	return page.Flush()
}
