package ompilog

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/internal/text/phrase"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Verdict says whether a rank got exactly its nearest usable devices.
type Verdict string

// The verdicts.
const (
	Right     Verdict = "right"
	Wrong     Verdict = "wrong"
	Uncertain Verdict = "unknown"
)

// Cause is the fault in Open MPI's reasoning, or what keeps a verdict open.
// A rank can be right in spite of one.
type Cause string

// The causes. The zero value means that there is none.
const (
	// FailedLookup means that a device that could not be located got distance 0.
	FailedLookup Cause = "failed-lookup"
	// NoDistances means that every device got distance 0 although the rank was bound.
	NoDistances Cause = "no-distances"
	// Unbound means that Open MPI measured nothing because the rank was not bound.
	Unbound Cause = "unbound"
	// TakenAsUnbound means that the launcher bound the rank, but Open MPI did not know that and so measured nothing.
	TakenAsUnbound Cause = "taken-as-unbound"
	// NotOpened means that something other than distance kept a device out.
	NotOpened Cause = "not-opened"
	// OtherDistances means that Open MPI measured, but not what the topology gives for the binding.
	OtherDistances Cause = "other-distances"
	// NotLogged means that the log lacks the lines that would tell.
	NotLogged Cause = "not-logged"
	// NoBindings means that neither the log nor the flags say where the rank ran.
	NoBindings Cause = "no-bindings"
)

// Judgement is the verdict on one rank.
type Judgement struct {
	Verdict Verdict `json:"verdict"`
	Cause   Cause   `json:"cause"`
	// Detail is Outcome, which says what the rank did, and then Why.
	Detail  string `json:"detail"`
	Outcome string `json:"-"`
	Why     string `json:"-"`
}

func newJudgement(verdict Verdict, cause Cause, outcome, why string) Judgement {
	return Judgement{verdict, cause, phrase.Sentences(outcome, why), outcome, why}
}

const giveBindings = "Give --map-by and --bind-to as the job had them, or run it again with --report-bindings."

// judge compares the devices that a rank used with its nearest.
func (r *Rank) judge() Judgement {
	used, skipped := choosing(r.Devices, Used), choosing(r.Devices, Skipped)
	switch {
	case len(used)+len(skipped) == 0:
		return newJudgement(Uncertain, NotLogged, "The log does not say which devices were used.", "Run again with --mca btl_base_verbose 5 --tag-output.")
	case r.guessed:
		did := "It used " + cmp.Or(names(used), "no device that the log names")
		if len(skipped) > 0 {
			did += " and skipped " + names(skipped)
		}
		return newJudgement(Uncertain, NoBindings, did+".", "Without bindings the distances are unknown. "+giveBindings)
	case !r.bound && len(skipped) == 0:
		return newJudgement(Right, Unbound, fmt.Sprintf("It was not bound, so Open MPI measured nothing and used %s.", names(used)), "Bind a rank to keep its traffic on one socket.")
	}
	verdict, outcome := compare(r.Devices)
	cause, why := r.diagnose(verdict)
	switch {
	case cause == OtherDistances && r.BindingFrom == FromFlags:
		verdict, why = Uncertain, "Open MPI measured other distances than the topology gives, so the rank was probably not bound as the flags say. "+giveBindings
	case cause == FailedLookup && verdict == Right:
		outcome += " That was right only by luck."
	}
	return newJudgement(verdict, cause, outcome, why)
}

// compare judges the outcome alone.
func compare(devices []Device) (Verdict, string) {
	used := choosing(devices, Used)
	candidates := lists.Where(devices, func(d Device) bool { return d.Distance.Known() && (d.usable || d.Choice == Used) })
	nearest := topology.UnknownDistance
	for _, d := range candidates {
		if !nearest.Known() || d.Distance < nearest {
			nearest = d.Distance
		}
	}
	unlocated := lists.Where(used, func(d Device) bool { return !d.Distance.Known() })
	missed := lists.Where(candidates, func(d Device) bool { return d.Distance == nearest && (d.Choice == Skipped || d.Choice == Unused) })
	far := lists.Where(used, func(d Device) bool { return d.Distance > nearest })
	did := whatItDid(devices)
	switch {
	case len(missed) > 0 && (len(unlocated) == 0 || nearest == topology.SameNUMANode):
		if len(far)+len(unlocated) == 0 && len(used) > 0 {
			return Wrong, fmt.Sprintf("%s, although they are equally far, so it lost the bandwidth of %s.", did, names(missed))
		}
		return Wrong, fmt.Sprintf("%s, although nothing is nearer than %s.", did, names(missed))
	case len(far) > 0:
		return Wrong, fmt.Sprintf("%s, so part of its traffic took the longer way through %s.", did, names(far))
	case len(unlocated) > 0 && len(devices) > 1:
		return Uncertain, fmt.Sprintf("%s. The topology does not say where %s is, so that was a guess.", did, names(unlocated))
	}
	return Right, did + "."
}

// whatItDid is like "It used mlx4_0 (distance 21) and skipped mlx4_1 (distance 10)".
func whatItDid(devices []Device) string {
	described := map[Choice][]string{}
	for _, d := range devices {
		if d.usable {
			described[d.Choice] = append(described[d.Choice], fmt.Sprintf("%s (distance %s)", d.Name, d.Distance))
		} else if d.Choice != Unused {
			described[d.Choice] = append(described[d.Choice], fmt.Sprintf("%s (distance %s, not usable for this job)", d.Name, d.Distance))
		}
	}
	var deeds []string
	for _, choice := range []Choice{Used, Skipped, Unused} {
		if described[choice] != nil {
			deeds = append(deeds, strings.Replace(string(choice), "unused", "left out", 1)+" "+strings.Join(described[choice], ", "))
		}
	}
	return "It " + strings.Join(deeds, " and ")
}

// diagnose names the fault in Open MPI's reasoning, if the log shows one.
func (r *Rank) diagnose(verdict Verdict) (Cause, string) {
	readings := r.logged.process.readings
	zeros := len(lists.Where(readings, func(r reading) bool { return r.value == 0 }))
	passedOver := slices.ContainsFunc(r.Devices, func(d Device) bool { return d.usable && (d.Choice == Skipped || d.Choice == Unused) })
	inferred := "The log has no distances, but this is what follows when Open MPI "
	if r.BindingFrom == FromFlags {
		inferred = "The log has no distances, but if the rank was bound as the flags say, this is what follows when Open MPI "
	}
	switch {
	case r.logged.process.unbound && r.bound:
		return TakenAsUnbound, "Open MPI took the rank to be unbound although the launcher reports a binding, so it measured no distance and all devices tied."
	case zeros > 0 && zeros < len(readings):
		return FailedLookup, fmt.Sprintf("Open MPI could not tell where %s is, and a failed lookup reads as distance 0, which beats even a local card.",
			cmp.Or(names(lists.Where(r.Devices, Device.loggedZero)), "a device"))
	case verdict == Right:
		return "", ""
	case zeros > 0 && !passedOver:
		return NoDistances, "Open MPI took every distance as 0, so all devices tied. It does so when it is built with hwloc 2, " +
			"finds no distance matrix, or has btl_openib_ignore_locality set."
	case contradicts(r.Devices):
		return OtherDistances, "Open MPI measured other distances than the topology gives. It measures from the wrong CPUs when a rank spans several NUMA nodes; " +
			"if this one does not, its view of the machine differs from the topology given."
	case len(readings) == 0 && len(r.logged.process.skipped) > 0:
		return FailedLookup, inferred + "cannot tell where " + cmp.Or(names(choosing(r.Devices, Used)), "a device") +
			" is and reads the failed lookup as distance 0. Newer releases print them with --mca btl_base_verbose 5."
	case len(readings) == 0 && !passedOver:
		return NoDistances, inferred + "takes them all as 0, as it does with hwloc 2."
	case verdict == Wrong:
		return NotOpened, "Distance did not decide this: look for btl_openib_if_include, btl_openib_if_exclude or btl_openib_max_btls, or a port that was down at the time."
	}
	return NotLogged, ""
}

// contradicts reports whether Open MPI's measured distances put two devices in another order than the true ones do.
func contradicts(devices []Device) bool {
	measured := lists.Where(devices, func(d Device) bool { return d.Logged != nil && !d.loggedZero() && d.Distance.Known() })
	return slices.ContainsFunc(measured, func(a Device) bool {
		return slices.ContainsFunc(measured, func(b Device) bool { return cmp.Compare(*a.Logged, *b.Logged) != cmp.Compare(a.Distance, b.Distance) })
	})
}

func names(devices []Device) string {
	return strings.Join(lists.Map(devices, func(d Device) string { return d.Name }), ", ")
}
