package rank

// Outcome says whether a rank got ports of its own, and if not, why.
type Outcome string

// Spread is a rank with ports of its own. Under any other outcome it keeps every usable port.
const (
	Spread      Outcome = "spread"
	LoneTask    Outcome = "lone-task"
	SeveralGPUs Outcome = "several-gpus"
	Undeclared  Outcome = "undeclared-fabric"
	LookAlike   Outcome = "look-alike-fabric"
	Apart       Outcome = "no-shared-fabric"
	BatchScript Outcome = "batch-script"
	OneHost     Outcome = "one-host"
	OptedOut    Outcome = "opted-out"
	NoVerbs     Outcome = "no-verbs"
	NoPort      Outcome = "no-port"
	Failed      Outcome = "failed"
)

// Sentence says what a task got, and why.
func (o Outcome) Sentence() string {
	switch o {
	case Spread:
		return "Each task got ports of its own."
	case LoneTask:
		return "It is the step's only task on its node and may start others, so it kept every usable port."
	case SeveralGPUs:
		return "It has several GPUs, or one that railyard cannot tell from the others, and may start a process for each, so it kept every usable port."
	case Undeclared:
		return "Nothing proves that the node's ports reach each other, so it kept every usable port; 'railyard doctor' says why, and proposes a rule for the site file."
	case LookAlike:
		return "The node is on a second fabric with the same subnet prefix, which another host may need, so it kept every usable port; exclude that fabric's ports in the site file, or give it its own prefix."
	case Apart:
		return "Not all of the job's hosts have a live port on one fabric, so the library was left to find a way between them."
	case BatchScript:
		return "It got no ports of its own, as all that a batch script or an interactive shell starts would inherit them."
	case OneHost:
		return "It got no ports of its own, as a step on one host needs none."
	case OptedOut:
		return "Nothing was exported, as " + PolicyVariable + " is off."
	case NoVerbs:
		return "It got no ports of its own, as UCX_TLS leaves out verbs."
	case NoPort:
		return "Nothing was exported, as the node has no usable port."
	default:
		return "It got no ports of its own, as railyard failed."
	}
}
