package doctor

import "strings"

// siteRules finds a port in the site file that no host has. A misspelt exclusion leaves its port in use.
func siteRules(s *Subject) Finding {
	unmatched := s.Site.Unmatched(s.Hosts, false)
	if s.Site == nil {
		unmatched = s.Hosts[0].UnmatchedRules // a server's
	}
	const fix = "Compare the names with 'railyard show' and 'railyard node list', and correct or remove them."
	switch list := strings.Join(unmatched[:min(len(unmatched), maxDetails)], ", "); {
	case list == "" && s.Site == nil:
		return Skipped.because("No site file is in use, other than a server's, which reports any rule that matches nothing.")
	case list == "":
		return OK.because("No site rule names a port that its hosts lack.")
	case !s.WholeCluster:
		return Skipped.because("The site file names ports that are not here, but that other hosts may have: %s.", list).fixedBy(fix)
	default:
		return Warn.because("The site file names what no node has: %s.", list).fixedBy(fix)
	}
}
