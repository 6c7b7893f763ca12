package report

import (
	"strings"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/explain"
)

// Explanation writes why a rank has its ports: those first, then the others. Ports of which the
// same is said stand together. Asked about one device, it leads with the verdict on that.
func Explanation(page *Page, e *explain.Explanation, oneDevice bool) error {
	var namesOf lists.Groups[explain.Port, string]
	for _, chosen := range []bool{true, false} {
		for _, port := range lists.Where(e.Ports, func(p explain.Port) bool { return (p.Reason == placement.Chosen) == chosen }) {
			namesOf.Add(explain.Port{Reason: port.Reason, Detail: port.Detail, Fix: port.Fix}, port.Name)
		}
	}
	summaryFirst := len(e.Ports) == 0 || !oneDevice
	if summaryFirst {
		page.Textf("%s", e.Summary)
	}
	for port, names := range namesOf.All() {
		if summaryFirst {
			page.Gap()
		}
		page.Paragraph(reasonTone(port.Reason), "", strings.Join(names, ", ")+": "+string(port.Reason))
		page.Paragraph(Plain, "  ", port.Detail)
		if port.Fix != "" {
			page.Paragraph(Plain, "  ", port.Fix)
		}
		if !summaryFirst {
			page.Gap()
		}
	}
	if !summaryFirst {
		page.Textf("%s", e.Summary)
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
