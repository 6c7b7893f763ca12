package report

import (
	"io"
	"slices"

	"github.com/railyard-hpc/railyard/internal/diagnose/nodediff"
	"github.com/railyard-hpc/railyard/internal/text/phrase"
)

// Oddities writes what is usual, and how each other kind of host differs.
func Oddities(page *Page, kinds []*nodediff.LikeHosts) error {
	switch len(kinds) {
	case 0:
		page.Textf("No nodes to compare.")
		return page.Flush()
	case 1:
		page.Textf("No differences among %s: %s", phrase.Count(len(kinds[0].Hosts), "host"), Hosts(kinds[0].Names()))
		return page.Flush()
	}
	oddities := nodediff.Oddities(kinds)
	for _, kind := range kinds {
		if !slices.ContainsFunc(oddities, func(o nodediff.Oddity) bool { return o.Odd == kind }) {
			page.Paragraph(Plain, "Usual: ", Hosts(kind.Names())+" ("+describeKind(kind)+")")
		}
	}
	for _, oddity := range oddities {
		title := Hosts(oddity.Odd.Names())
		if oddity.Usual != kinds[0] {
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

func describeKind(kind *nodediff.LikeHosts) string {
	text, board := Hardware(kind.Hosts[0].Topology), kind.Board()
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

// OdditiesJSON is Oddities as JSON.
func OdditiesJSON(w io.Writer, kinds []*nodediff.LikeHosts) error {
	doc := struct {
		Usual []string     `json:"usual"`
		Odd   []oddityJSON `json:"odd"`
	}{Usual: []string{}, Odd: []oddityJSON{}}
	if len(kinds) > 0 {
		doc.Usual = kinds[0].Names()
	}
	ranges := map[*nodediff.LikeHosts]string{}
	for _, oddity := range nodediff.Oddities(kinds) {
		if ranges[oddity.Usual] == "" {
			ranges[oddity.Usual] = Hosts(oddity.Usual.Names())
		}
		doc.Odd = append(doc.Odd, oddityJSON{Hosts: oddity.Odd.Names(), ComparedWith: ranges[oddity.Usual], Differences: oddity.Differences})
	}
	return JSON(w, doc)
}
