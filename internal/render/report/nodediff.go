package report

import (
	"io"
	"slices"

	"github.com/railyard-hpc/railyard/internal/diagnose/nodediff"
	"github.com/railyard-hpc/railyard/internal/text/phrase"
)

// NodeDiff writes what is usual, and how each other group of hosts differs.
func NodeDiff(page *Page, groups []*nodediff.LikeHosts) error {
	switch len(groups) {
	case 0:
		page.Textf("No nodes to compare.")
		return page.Flush()
	case 1:
		page.Textf("No differences among %s: %s", phrase.Count(len(groups[0].Hosts), "host"), Hosts(groups[0].Names()))
		return page.Flush()
	}
	oddities := nodediff.Oddities(groups)
	for _, group := range groups {
		if !slices.ContainsFunc(oddities, func(o nodediff.Oddity) bool { return o.Odd == group }) {
			page.Paragraph(Plain, "Usual: ", Hosts(group.Names())+" ("+describeGroup(group)+")")
		}
	}
	for _, oddity := range oddities {
		title := Hosts(oddity.Odd.Names())
		if oddity.Usual != groups[0] {
			title += ", beside " + Hosts(oddity.Usual.Names())
		}
		page.Gap()
		page.Paragraph(Strong, "", title+":")
		for _, difference := range oddity.Differences {
			page.Paragraph(Plain, "  - ", difference.Detail)
		}
	}
	return page.Flush()
}

func describeGroup(group *nodediff.LikeHosts) string {
	text, board := Hardware(group.Hosts[0].Topology), group.Board()
	if board.Product != "" {
		text = board.Product + ", " + text
	}
	if board.BIOS != "" {
		text += ", BIOS " + board.BIOS
	}
	return text
}

type oddityJSON struct {
	Hosts []string `json:"hosts"`
	// ComparedWith is in ranges, as it may be most of the cluster, once for each oddity.
	ComparedWith string                `json:"compared_with"`
	Differences  []nodediff.Difference `json:"differences"`
}

// NodeDiffJSON is NodeDiff as JSON.
func NodeDiffJSON(w io.Writer, groups []*nodediff.LikeHosts) error {
	doc := struct {
		Usual []string     `json:"usual"`
		Odd   []oddityJSON `json:"odd"`
	}{Usual: []string{}, Odd: []oddityJSON{}}
	if len(groups) > 0 {
		doc.Usual = groups[0].Names()
	}
	ranges := map[*nodediff.LikeHosts]string{}
	for _, oddity := range nodediff.Oddities(groups) {
		if ranges[oddity.Usual] == "" {
			ranges[oddity.Usual] = Hosts(oddity.Usual.Names())
		}
		doc.Odd = append(doc.Odd, oddityJSON{Hosts: oddity.Odd.Names(), ComparedWith: ranges[oddity.Usual], Differences: oddity.Differences})
	}
	return JSON(w, doc)
}
