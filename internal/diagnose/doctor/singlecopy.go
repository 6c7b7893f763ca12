package doctor

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/internal/lists"
)

// mechanisms lists the ways for one rank to copy straight from another's memory, in the order in which Open MPI tries them.
func mechanisms() []string { return []string{"XPMEM", "CMA", "knem"} }

// singleCopy says which mechanism shared memory will use. Without one, a large
// message is copied twice: slower, but the job runs, so this only warns.
func singleCopy(s *Subject) Finding {
	finding := judgeSingleCopy(s)
	if finding.Status == Warn && len(s.withCards) == 0 && !s.MPI.Named {
		return Skipped.because("Not counted as a fault on a machine with no RDMA device. %s", finding.Detail).fixedBy("%s", finding.Fix)
	}
	return finding
}

func judgeSingleCopy(s *Subject) Finding {
	m := s.MPI
	switch {
	case m.isOpenMPI() && m.Before(1, 8, 4):
		return Warn.because("%s uses neither knem nor CMA, and does not say so: vader replaced the sm BTL without them.", m.title()).
			fixedBy("Upgrade to 1.8.4 or later, or go back to sm by adding to mpirun:%s", verbatim("--mca btl ^vader --mca btl_sm_use_knem 1"))
	case s.System == nil:
		return onlyTopology
	case m.Build == nil:
		return offeredByKernel(s.System)
	}
	order := m.Build.singleCopyOrder()
	if len(order) == 0 {
		return Warn.because("%s was built without XPMEM, CMA and knem, or has them turned off, so large messages within a host are copied twice.", m.title()).
			fixedBy("Build it --with-cma, and leave btl_vader_single_copy_mechanism (smsc in 5.0) unset.")
	}
	var refusals []Finding
	for _, candidate := range order {
		offer := s.System.offers(candidate)
		// Up to 4.1 Open MPI takes CMA once prctl succeeds, which it does at any ptrace_scope.
		if offer.Status != OK && candidate == "CMA" && !m.From(5) {
			return Warn.because("%s will choose CMA, and its copies will be refused. %s", m.title(), offer.Detail).
				fixedBy("%s Or set btl_vader_single_copy_mechanism to knem, xpmem or none.", offer.Fix)
		}
		if offer.Status == OK {
			return OK.because("%s will use %s. %s", m.title(), candidate, describe(append(refusals, offer))+unusedDevices(s.System, order))
		}
		refusals = append(refusals, offer)
	}
	return Warn.because("%s has no single-copy mechanism that works, so large messages within a host are copied twice. %s", m.title(), describe(refusals)).
		fixedBy("%s", refusals[0].Fix)
}

// offeredByKernel says what it can without knowing how the library was built.
func offeredByKernel(system *System) Finding {
	offers := lists.Map(mechanisms(), system.offers)
	if barred := gravest(offers...); barred.Status == Warn {
		return Warn.because("%s", describe(offers)).fixedBy("%s", barred.Fix)
	}
	return Skipped.because("Which mechanism is used depends on how the library was built, which only an installed Open MPI tells. %s", describe(offers))
}

// offers is ok if ranks can use the mechanism, skipped if it is not installed, and a warning if it is barred.
func (s *System) offers(mechanism string) Finding {
	m := strings.ToLower(mechanism)
	if m == "cma" {
		switch scope := s.PtraceScope; {
		case scope == nil:
			return OK.because("No ptrace_scope limits CMA.")
		case *scope <= 1:
			// At 1 each rank lets the others in with PR_SET_PTRACER.
			return OK.because("ptrace_scope is %d, which allows CMA.", *scope)
		case *scope == 2:
			return Warn.because("ptrace_scope is 2, which keeps CMA from all but root.").fixedBy("Run 'sysctl kernel.yama.ptrace_scope=1', and put it in /etc/sysctl.d.")
		default:
			return Warn.because("ptrace_scope is %d, which forbids CMA.", *scope).fixedBy("Put kernel.yama.ptrace_scope=1 in /etc/sysctl.d and reboot.")
		}
	}
	const groupMayUse, allMayUse fs.FileMode = 0o060, 0o006
	switch device, present := s.Devices[m]; {
	case !present:
		return Skipped.because("There is no /dev/%s.", m).fixedBy("Load the %s module.", m)
	case device.Mode&allMayUse == allMayUse:
		return OK.because("/dev/%s is open to all.", m)
	case device.Mode&groupMayUse == groupMayUse && device.Group != 0:
		return OK.because("/dev/%s is open to members of group %d only.", m, device.Group)
	default:
		return Warn.because("/dev/%s has mode %04o, so users cannot open it.", m, device.Mode.Perm()).
			fixedBy("Run 'chmod 666 /dev/%s', and keep it so with a rule in /etc/udev/rules.d:%s", m, verbatim(fmt.Sprintf(`KERNEL=="%s", MODE="0666"`, m)))
	}
}

// unusedDevices names the modules that an admin loaded in vain.
func unusedDevices(system *System, order []string) (text string) {
	for _, m := range mechanisms() {
		if _, present := system.Devices[strings.ToLower(m)]; present && !slices.Contains(order, m) {
			text += fmt.Sprintf(" /dev/%s is there, but this build does not use it.", strings.ToLower(m))
		}
	}
	return text
}

func describe(findings []Finding) string {
	return strings.Join(lists.Map(findings, func(f Finding) string { return f.Detail }), " ")
}

// singleCopyOrder returns the mechanisms that the library will try.
func (b *Build) singleCopyOrder() []string {
	const parameter = "btl_vader_single_copy_mechanism"
	// vader starts at the parameter's value and goes down its list. 5.0 has a component for each instead.
	choices := b.choices[parameter]
	choices = choices[max(0, slices.Index(choices, b.parameters[parameter])):]
	return slices.DeleteFunc(mechanisms(), func(m string) bool {
		return !slices.Contains(choices, strings.ToLower(m)) && !b.selects("smsc", strings.ToLower(m))
	})
}
