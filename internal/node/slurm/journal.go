package slurm

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/railyard-hpc/railyard/internal/node/rank"
	"github.com/railyard-hpc/railyard/internal/registry"
	"github.com/railyard-hpc/railyard/internal/text/phrase"
	"github.com/railyard-hpc/railyard/internal/wire"
	"github.com/railyard-hpc/railyard/placement/cpuset"
)

// batchStep stands for the steps that have no number.
const batchStep = "batch"

// stepNumber is -1 for batchStep.
func stepNumber(step string) int {
	if number, err := strconv.ParseUint(step, 10, 31); err == nil {
		return int(number)
	}
	return -1
}

// entry is a line of a journal: what was decided for one task.
type entry struct {
	Step    string       `json:"step"`
	Rank    int          `json:"rank"`
	Local   int          `json:"local"`
	Outcome rank.Outcome `json:"outcome"`
	CPUs    cpuset.Set   `json:"cpus"`
	// Ports, Spare, Unshared and Seat are those of the rank.Decision.
	Ports    []string `json:"ports,omitempty"`
	Spare    []string `json:"spare,omitempty"`
	Unshared []string `json:"unshared,omitempty"`
	Seat     int      `json:"seat,omitempty"`
	// Note adds sentences to the outcome's. Printed holds those that the task wrote to the job's output.
	Note    string   `json:"note,omitempty"`
	Printed []string `json:"printed,omitempty"`
	// Plan has the reasons for a task that was spread. Where all tasks made the same plan, only the first records it.
	Plan []byte `json:"plan,omitempty"`
	// Topology takes the place of Plan when the task was not spread. A node's first task writes it for all.
	Topology *nodeRecord `json:"scene,omitempty"`
}

// nodeRecord holds the encoded topology, from which explain tells why a port was unusable.
type nodeRecord struct {
	Node []byte `json:"node"`
}

// newEntry never fails: without its plan or node, an entry only explains less.
func newEntry(step string, r rank.Request, d rank.Decision, notes ...string) entry {
	e := entry{Step: step, Rank: r.Rank, Local: r.Local, Outcome: d.Outcome, CPUs: r.CPUs, Ports: d.Ports, Spare: d.Spare, Unshared: d.Unshared, Seat: d.Seat}
	if len(d.Yielded) > 0 {
		notes = append(notes, "The user or the site has chosen that library's devices, so railyard did not set "+strings.Join(d.Yielded, ", ")+".")
	}
	if d.Observed {
		notes = append(notes, "This was only observed, and nothing was exported.")
	}
	e.Note = phrase.Sentences(notes...)
	if d.Plan != nil && d.Seat == 0 {
		e.Plan, _ = proto.Marshal(wire.EncodePlan(d.Plan))
	}
	// One-host steps and batch scripts are common, so they save the node only if it has a drained or excluded port.
	needsNoPort := d.Outcome == rank.OneHost || d.Outcome == rank.BatchScript
	if d.Plan == nil && r.Node != nil && r.Local == 0 && (!needsNoPort || len(rank.Barred(r.Node)) > 0) {
		e.Topology = &nodeRecord{}
		e.Topology.Node, _ = wire.MarshalTopology(r.Node)
	}
	return e
}

func (e entry) detail() string { return phrase.Sentences(e.Outcome.Sentence(), e.Note) }

// record appends a line in one write. It only serves explanations, so a failure is ignored.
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

// hasPrinted reports whether an earlier step of the job has said this on the node.
func (j jobDir) hasPrinted(message string) bool {
	return slices.ContainsFunc(parseJournal(j.tail(journalFile, registry.MaxJournalBytes)), func(e entry) bool { return slices.Contains(e.Printed, message) })
}

// parseJournal returns the last entry of each task, as 'railyard exec' chooses after the task prolog.
// It skips the lines that are no entry, such as one that a full disk cut short.
func parseJournal(data []byte) []entry {
	type task struct {
		step string
		rank int
	}
	var entries []entry
	position := map[task]int{}
	for line := range bytes.Lines(data) {
		var e entry
		if json.Unmarshal(line, &e) != nil || e.Outcome == "" || min(e.Rank, e.Local, e.Seat) < 0 {
			continue
		}
		if at, seen := position[task{e.Step, e.Rank}]; seen {
			e.Printed = append(e.Printed, entries[at].Printed...)
			entries[at] = e
		} else {
			position[task{e.Step, e.Rank}], entries = len(entries), append(entries, e)
		}
	}
	return entries
}
