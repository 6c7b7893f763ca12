package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/internal/lists"
)

// Status says how a check came out.
type Status string

// The statuses. Fail is kept for a node that should run no job until it is mended.
const (
	OK Status = "ok"
	// Skipped means that the check does not apply, or that its facts cannot be known.
	Skipped Status = "skipped"
	Warn    Status = "warn"
	Fail    Status = "fail"
)

func (s Status) gravity() int { return slices.Index([]Status{OK, Skipped, Warn, Fail}, s) }

// Finding is what a check has to say.
type Finding struct {
	Status Status `json:"status"`
	Detail string `json:"detail"`
	// Fix is prose. Its lines that start with four spaces are to be copied as they are.
	Fix string `json:"fix"`
	// names is set while the Detail still lacks the list of ports or cards that ends it.
	names string
}

func (s Status) because(format string, args ...any) Finding {
	return Finding{Status: s, Detail: fmt.Sprintf(format, args...)}
}

func (f Finding) fixedBy(format string, args ...any) Finding {
	f.Fix = fmt.Sprintf(format, args...)
	return f
}

// of says which port or card a finding is about. gravest lists all those of which the same is said.
func (f Finding) of(name string) Finding {
	f.names = name
	return f
}

// listed merges the findings that differ only in what they are about.
func listed(findings []Finding) []Finding {
	var namesOf lists.Groups[Finding, string]
	for _, f := range findings {
		namesOf.Add(f.of(""), f.names)
	}
	var merged []Finding
	for f, names := range namesOf.All() {
		if names[0] != "" {
			f.Detail += ": " + strings.Join(names, ", ") + "."
		}
		merged = append(merged, f)
	}
	return merged
}

const verbatimIndent = "    "

// verbatim sets lines off within a fix.
func verbatim(lines ...string) string {
	return "\n" + verbatimIndent + strings.Join(lines, "\n"+verbatimIndent) + "\n"
}

// gravest joins the findings that matter most: all faults if there are any, the
// worst first, and otherwise the unknowns, so that a partial view is never ok.
func gravest(findings ...Finding) Finding {
	if len(findings) == 0 {
		return Skipped.because("No port is in use.")
	}
	findings = listed(findings)
	slices.SortStableFunc(findings, func(a, b Finding) int { return b.Status.gravity() - a.Status.gravity() })
	status := findings[0].Status
	var details, fixes []string
	for _, f := range findings {
		if f.Status.gravity() < min(status.gravity(), Warn.gravity()) {
			break
		}
		details = append(details, f.Detail)
		if f.Fix != "" && !slices.Contains(fixes, f.Fix) {
			fixes = append(fixes, f.Fix)
		}
	}
	if more := len(details) - maxDetails; more > 0 {
		details = append(details[:maxDetails], fmt.Sprintf("And %d more; narrow the hosts with --hosts to see them.", more))
	}
	return Finding{Status: status, Detail: strings.Join(details, " "), Fix: strings.Join(fixes[:min(len(fixes), maxDetails)], "\n")}
}

// maxDetails keeps the finding on a large cluster readable.
const maxDetails = 20
