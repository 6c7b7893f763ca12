package report

import (
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/explain"
)

// Explanation writes why a rank has its ports: those first, then the others.
func Explanation(page *Page, e *explain.Explanation) error {
	page.Textf("%s", e.Summary)
	for _, chosen := range []bool{true, false} {
		for _, port := range e.Ports {
			if (port.Reason == placement.Chosen) != chosen {
				continue
			}
			page.Gap()
			page.Paragraph(reasonTone(port.Reason), "", port.Name+": "+string(port.Reason))
			page.Paragraph(Plain, "  ", port.Detail)
			if port.Fix != "" {
				page.Paragraph(Plain, "  ", port.Fix)
			}
		}
	}
	return page.Flush()
}

func reasonTone(reason placement.Reason) Tone {
	switch reason {
	case placement.Chosen:
		return Good
	case placement.Down:
		return Bad
	case placement.Drained, placement.UnknownLocality:
		return Caution
	default:
		return Strong
	}
}

// NoteLabel returns the word that goes before a note's text.
func NoteLabel(note explain.Note) string {
	if note.Warning {
		return "warning: "
	}
	return "note: "
}
