package rank

import (
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// gpuList is what a process's variables say of its GPUs. The lists are nil if it sees all that the host has.
type gpuList struct {
	// onHost holds the host's number for each, in the order in which the program counts them.
	onHost []int
	// shown holds their numbers in CUDA_VISIBLE_DEVICES or its like. It is nil if they are unknown, as when that holds UUIDs that no file explains.
	shown []int
	// inCgroup holds the host's numbers of all that shown counts among, if a cgroup or a container hides the rest.
	inCgroup []int
}

// readGPUs returns false if it cannot tell which GPUs the process has. Slurm and NVIDIA's containers name them by
// the host's numbers, whereas the runtimes count only those that a cgroup leaves: GPUs 4 to 7 are then 0 to 3.
func readGPUs(getenv func(string) string, files gpuFiles) (list gpuList, located bool) {
	// Slurm sets all the runtimes' lists alike, and a user then shortens the one that matters.
	var visible []string
	for _, name := range []string{"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ZE_AFFINITY_MASK"} {
		if items := listItems(getenv(name)); items != nil && (visible == nil || len(items) < len(visible)) {
			visible = files.byNumber(items)
		}
	}
	given, renumbered := listItems(getenv("SLURM_STEP_GPUS")), false
	switch {
	case files.hidesSome:
		given, renumbered = lists.Map(files.permitted, strconv.Itoa), true
	case files.permitted == nil && misnamesGPUs(getenv, given, visible):
		return gpuList{}, false
	case given == nil && visible != nil && getenv("SLURM_JOB_GPUS") != "":
		given = listItems(getenv("SLURM_JOB_GPUS"))
	case given == nil && files.permitted == nil:
		given, renumbered = listItems(getenv("NVIDIA_VISIBLE_DEVICES")), true
	}
	onHost, shown := gpuNumbers(given), gpuNumbers(visible)
	slices.Sort(onHost)
	switch {
	case given == nil:
		return gpuList{onHost: shown, shown: shown}, shown != nil || visible == nil
	case onHost == nil || slices.ContainsFunc(visible, func(item string) bool { return strings.HasPrefix(item, "MIG-") }):
		return gpuList{}, false
	case visible == nil && renumbered:
		return gpuList{onHost: onHost, shown: cpuset.Range(0, len(onHost)-1).Slice(), inCgroup: onHost}, true
	case shown == nil:
		return gpuList{onHost: onHost}, visible == nil || len(visible) == len(onHost)
	case !renumbered && cpuset.Of(onHost...).Covers(cpuset.Of(shown...)):
		return gpuList{onHost: shown, shown: shown}, true
	case slices.Max(shown) >= len(onHost):
		return gpuList{}, false
	}
	return gpuList{onHost: lists.Map(shown, func(number int) int { return onHost[number] }), shown: shown, inCgroup: onHost}, true
}

// misnamesGPUs reports whether SLURM_STEP_GPUS may be wrong. If a cgroup gives each task
// only some of the step's GPUs, Slurm tells every task that it has the step's first ones.
func misnamesGPUs(getenv func(string) string, ofStep, visible []string) bool {
	if ofStep == nil {
		return visible == nil && getenv("SLURM_GPUS_PER_TASK") != ""
	}
	onNode, _ := strconv.Atoi(getenv("SLURM_GPUS_ON_NODE")) // without it, the task is taken to have all of the step's
	return len(ofStep) < onNode && slices.Contains(visible, "0") && getenv("SLURM_LOCALID") != "0"
}

// listItems splits a list of GPUs. It returns nil for the words that stand in place of one.
func listItems(list string) []string {
	if slices.Contains([]string{"", "all", "none", "void", "NoDevFiles", "-1"}, list) {
		return nil
	}
	return strings.Split(list, ",")
}

// gpuNumbers returns nil unless each item is the number of a GPU, and none repeats.
func gpuNumbers(items []string) (numbers []int) {
	for _, item := range items {
		number, err := strconv.Atoi(strings.TrimSpace(item))
		if err != nil || number < 0 || number >= topology.MaxGPUs || slices.Contains(numbers, number) {
			return nil
		}
		numbers = append(numbers, number)
	}
	return numbers
}

// GivenGPUs returns the GPUs of this host that are left to a job that starts from here. The zero value means that nothing
// limits them, unless known is false. root is the / of this host, whose hardware is node, or empty to go by the variables alone.
func GivenGPUs(getenv func(string) string, root string, node *topology.Node) (given mapping.GivenGPUs, known bool) {
	list, located := readGPUs(getenv, readGPUFiles(root, node))
	switch {
	case !located || list.shown == nil:
		return given, located && list.onHost == nil
	case slices.Equal(list.onHost, list.shown):
		return mapping.GivenGPUs{Numbers: cpuset.Of(list.onHost...)}, true
	}
	// Numbers are shifted by all the GPUs in the cgroup, also those that the user's own list leaves out.
	return mapping.GivenGPUs{Numbers: cpuset.Of(list.inCgroup...), Renumbered: true}, true
}

// positions returns where the GPUs are in node.GPUs, in the program's order, or nil if the node lacks one.
func (l gpuList) positions(node *topology.Node) []int {
	all := node.ComputeGPUs()
	if l.onHost == nil {
		slices.SortFunc(all, func(a, b int) int { return node.GPUs[a].Index - node.GPUs[b].Index })
		return all
	}
	var positions []int
	for _, number := range l.onHost {
		at := slices.IndexFunc(all, func(g int) bool { return node.GPUs[g].Index == number })
		if at < 0 {
			return nil
		}
		positions = append(positions, all[at])
	}
	return positions
}

// rankGPUs says which GPUs a rank has. In the zero value it has none, or the planner chooses among all the node's.
type rankGPUs struct {
	// own holds positions in Node.GPUs: the rank's own, or all that it may take one of.
	own []int
	// ofEach holds those of each local rank, where the launcher's rule tells them.
	ofEach [][]int
	// unsettled is set when the rank has several, or some that cannot be located.
	unsettled bool
}

// findGPUs settles what the rank's GPUs are. If the planner is to choose among some, it leaves only those in r.Node.
func (r *Request) findGPUs() rankGPUs {
	if len(r.Node.GPUs) == 0 {
		return rankGPUs{}
	}
	list, located := readGPUs(r.Configured, readGPUFiles(r.Root, r.Node))
	seen, each, limited := list.positions(r.Node), r.Options.GPUsPerRank, list.onHost != nil
	switch {
	case !located || seen == nil || limited && hasMIG(r.Root):
		r.Options.GPUsPerRank = 0
		return rankGPUs{unsettled: true}
	case r.Launcher == Torchrun:
		// PyTorch programs take the device that has their local rank's number.
		each = min(max(each, 1), len(seen))
		ofEach := make([][]int, r.LocalSize)
		for local := range ofEach {
			ofEach[local] = seen[local%(len(seen)/each)*each:][:each]
		}
		return rankGPUs{own: ofEach[r.Local], ofEach: ofEach}
	case !limited:
		return rankGPUs{}
	case each == 0 && len(seen) > 1 && len(seen) == len(r.Node.ComputeGPUs()):
		return rankGPUs{unsettled: true}
	case each == 0 || len(seen) <= each || list.shown == nil:
		// The planner cannot pick among GPUs that have no numbers to pick them by.
		return rankGPUs{own: seen, unsettled: len(seen) > 1}
	}
	node := *r.Node
	node.GPUs = nil
	for i, g := range seen {
		node.GPUs = append(node.GPUs, r.Node.GPUs[g])
		node.GPUs[i].Index = list.shown[i]
	}
	r.Node = &node
	return rankGPUs{}
}
