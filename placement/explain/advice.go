package explain

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/railyard-hpc/railyard/internal/text/phrase"
	"github.com/railyard-hpc/railyard/placement"
)

// nameItAlone gives a rank any port that can carry a job, as no other is left to choose.
const nameItAlone = "name it alone in --include, which puts every rank on it"

// adviseOnChoice is the advice on a sound port that the planner passed over.
func (s *subject) adviseOnChoice(p int) string {
	var limits []string
	if policy := s.plan.Options.Policy; policy != placement.Auto {
		limits = append(limits, "--policy "+string(policy))
	}
	if ports := s.plan.Options.PortsPerRank; ports > 0 {
		limits = append(limits, "--ports-per-rank "+strconv.Itoa(ports))
	}
	if limits == nil {
		return "Nothing needs changing. To use it all the same, " + s.howToForce(p) + "."
	}
	return fmt.Sprintf("Without %s, railyard would take it only if the job gained by it. To use it in any case, %s.", phrase.List(limits), s.howToForce(p))
}

// howToForce names flags that are sure to give the rank port p. Another binding, or a
// smaller number of ports, only may: the planner can then pick another port.
func (s *subject) howToForce(p int) string {
	var all []int
	for q, cause := range s.Layout.Unusable {
		if cause == "" || cause == placement.CauseOtherPlane && !s.plan.LookAlike(s.node, []int{q}, s.Ports) {
			all = append(all, q)
		}
	}
	// A rank with GPUs keeps to their cards, however many ports it asks for.
	if len(s.GPUs) > 0 || !slices.Contains(all, p) || len(all) > s.plan.LibraryLimit() {
		return nameItAlone
	}
	flags := "--ports-per-rank " + strconv.Itoa(len(all))
	if s.plan.Options.Policy != placement.Auto {
		flags = "--policy auto " + flags
	}
	return "give each rank every port with " + flags
}
