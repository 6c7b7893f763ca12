package slurm

import (
	"bytes"
	"encoding/json"
	"os"
	"strconv"

	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/wire"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Outcome is what the task prolog did for a task.
type Outcome string

// Spread is a task with ports of its own. The rest of the first group keep every usable port,
// and those of the second get no variable at all.
const (
	Spread      Outcome = "spread"
	LoneTask    Outcome = "lone-task"
	SeveralGPUs Outcome = "several-gpus"
	Undeclared  Outcome = "undeclared-fabric"
	Apart       Outcome = "no-shared-fabric"

	BatchScript Outcome = "batch-script"
	OneHost     Outcome = "one-host"
	OptedOut    Outcome = "opted-out"
	NoVerbs     Outcome = "no-verbs"
	NoPort      Outcome = "no-port"
	Failed      Outcome = "failed"
)

// sentence says what a task got, and why.
func (o Outcome) sentence() string {
	switch o {
	case Spread:
		return "Each task got ports of its own."
	case LoneTask:
		return "It is the step's only task on its node and may start others, so it kept every usable port."
	case SeveralGPUs:
		return "It has several GPUs, or one that railyard cannot tell from the others, and may start a process for each, so it kept every usable port."
	case Undeclared:
		return "The site file does not declare the job's fabric connected, so it kept every usable port; 'railyard doctor' proposes the rule."
	case Apart:
		return "Not all of the job's hosts have a live port on one fabric, so the library was left to find a way between them."
	case BatchScript:
		return "Nothing was exported, as all that a batch script or an interactive shell starts would inherit it."
	case OneHost:
		return "Nothing was exported, as a step on one host needs no port."
	case OptedOut:
		return "Nothing was exported, as " + policyVariable + " is off."
	case NoVerbs:
		return "Nothing was exported, as UCX_TLS leaves out verbs."
	case NoPort:
		return "Nothing was exported, as the node has no usable port."
	default:
		return "Nothing was exported, as the hook failed."
	}
}

// batchStep stands for the steps that have no number.
const batchStep = "batch"

// stepNumber is -1 for batchStep.
func stepNumber(step string) int {
	if number, err := strconv.ParseUint(step, 10, 31); err == nil {
		return int(number)
	}
	return -1
}

// entry is a line of a journal: what one task did.
type entry struct {
	Step    string     `json:"step"`
	Rank    int        `json:"rank"`
	Local   int        `json:"local"`
	Outcome Outcome    `json:"outcome"`
	CPUs    cpuset.Set `json:"cpus"`
	GPU     *gpuID     `json:"gpu,omitempty"`
	// Ports are the task's own. It keeps Spare too, as the only way to some hosts, for all that it knows.
	Ports []string `json:"ports,omitempty"`
	Spare []string `json:"spare,omitempty"`
	// Note adds a sentence to the outcome's.
	Note string `json:"note,omitempty"`
	// Scene is written by a node's first task only.
	Scene *scene `json:"scene,omitempty"`
}

// scene is what the tasks of one step on one node chose from.
type scene struct {
	Node  []byte `json:"node"`
	Tasks int    `json:"tasks"`
	// Options excludes the ports that are in Left, and those on no declared fabric that all hosts have.
	Options placement.Options         `json:"options"`
	Left    map[string]registry.JobID `json:"left,omitempty"`
}

func newScene(node *topology.Node, tasks int, options placement.Options, left map[string]registry.JobID) *scene {
	data, err := wire.MarshalTopology(node)
	if err != nil {
		return nil
	}
	return &scene{Node: data, Tasks: tasks, Options: options, Left: left}
}

// record appends a line in one write. It only serves explanations, so a failure is none of the job's.
func (j jobDir) record(e entry) {
	file, err := os.OpenFile(j.path(journalFile), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return
	}
	defer file.Close()
	// Only the end is ever read, and a job may run millions of steps.
	if info, err := file.Stat(); err == nil && info.Size() > 8*registry.MaxJournalBytes {
		recent := j.tail(journalFile, registry.MaxJournalBytes)
		_ = file.Truncate(0)
		_, _ = file.Write(recent)
	}
	_ = json.NewEncoder(file).Encode(e)
}

// parseJournal skips the lines that are no entry, such as one that a full disk cut short.
func parseJournal(data []byte) []entry {
	var entries []entry
	for line := range bytes.Lines(data) {
		var e entry
		if json.Unmarshal(line, &e) == nil && e.Outcome != "" && e.Rank >= 0 && e.Local >= 0 {
			entries = append(entries, e)
		}
	}
	return entries
}
