package ompilog

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/internal/text/charset"
	"github.com/railyard-hpc/railyard/internal/text/textfile"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// maxPerProcess bounds the distances, and the ports, that one process may report.
const maxPerProcess = 1024

// topic is what a message tells.
type topic int

const (
	using topic = iota
	skipping
	measuring
	boundDistance
	unboundDistance
	rankBinding
)

// openings holds the words that open each message. A pattern would take seconds to find them in a large log.
var openings = []struct {
	words string
	topic topic
}{
	{"openib: using port ", using},
	{"openib: using device ", using},
	{"openib: skipping device ", skipping},
	{"Checking distance from this process to device=", measuring},
	{"Checking distance for device=", measuring},
	{"Process is bound: distance to device is ", boundDistance},
	{"Proc is bound: distance=", boundDistance},
	{"Process is not bound: distance to device is ", unboundDistance},
	{"MCW rank ", rankBinding},
}

// Parse reads the output of one run of mpirun. It passes over all that is not
// about devices or bindings, even within a line.
func Parse(data []byte) (*Log, error) {
	for magic, program := range map[string]string{"\x1f\x8b": "zcat", "BZh9": "bzcat", "\xfd7zXZ": "xzcat", "\x28\xb5\x2f\xfd": "zstdcat", "PK\x03\x04": "unzip -p"} {
		if bytes.HasPrefix(data, []byte(magic)) {
			return nil, fault.BadInput.Errorf("the log is compressed; put '%s FILE |' before the same command, and write - for the file after --log", program)
		}
	}
	log, lines := &Log{ranks: map[int]*rank{}, processes: map[origin]*process{}, bindings: map[string]*binding{}}, bufio.NewScanner(charset.NewReader(data))
	// A progress bar can make one line of the whole log, and UTF-16 grows as it is decoded.
	lines.Buffer(nil, 2*textfile.MaxBytes)
	for number := 1; lines.Scan(); number++ {
		// A log that was pasted from a web page or a mail has no-break spaces.
		for line := range strings.SplitSeq(strings.ReplaceAll(lines.Text(), "\u00a0", " "), "\r") {
			if err := log.readLine(line); err != nil {
				return nil, fmt.Errorf("line %d: %w", number, err)
			}
		}
	}
	if err := lines.Err(); err != nil {
		return nil, fault.BadInput.Errorf("cannot decode the log (%w); save it as UTF-8", err)
	}
	if len(log.processes) == 0 {
		return nil, fault.BadInput.Errorf("the log does not say which devices Open MPI chose; " +
			"add '--mca btl_base_verbose 5 --report-bindings --tag-output' to mpirun and save standard error too (2>&1). " +
			"Only the openib BTL of Open MPI 1.8 to 4.1 prints its choice, and 4.x needs '--mca pml ob1 --mca btl_openib_allow_ib 1' to use it")
	}
	return log, nil
}

// readLine reads each message of a line. Ranks that write at once can put several on one.
func (l *Log) readLine(line string) error {
	type message struct {
		topic topic
		// start and end are those of its opening words.
		start, end int
	}
	var messages []message
	for _, opening := range openings {
		for end := 0; strings.Contains(line[end:], opening.words); {
			start := end + strings.Index(line[end:], opening.words)
			end = start + len(opening.words)
			messages = append(messages, message{opening.topic, start, end})
		}
	}
	slices.SortFunc(messages, func(a, b message) int { return a.start - b.start })
	messages = append(messages, message{start: len(line)})
	previous := 0
	for i, m := range messages[:len(messages)-1] {
		from, rest := originOf(line[previous:m.start]), line[m.end:messages[i+1].start]
		if err := l.readMessage(from, m.topic, rest); err != nil {
			return err
		}
		previous = m.end
	}
	return nil
}

func (l *Log) readMessage(from origin, about topic, rest string) error {
	switch device := leading(rest, inName); {
	case about == rankBinding:
		return l.readBinding(from, rest)
	case about == boundDistance || about == unboundDistance:
		return l.readDevice(from, about, leading(rest, inNumber))
	case device == "" || about == skipping && !strings.Contains(rest, "too far"):
		return nil
	default:
		return l.readDevice(from, about, device)
	}
}

// readDevice records a device's name or distance, and ties the process to a rank once that is told.
func (l *Log) readDevice(from origin, about topic, value string) error {
	key := from
	if from.pid != 0 {
		key.rank = noRank
	}
	p := cmp.Or(l.processes[key], &process{origin: origin{from.host, from.pid, noRank}})
	l.processes[key] = p
	if max(len(p.readings), len(p.used), len(p.skipped)) >= maxPerProcess {
		return fault.TooLarge.Errorf("one process reports more than the limit of %d devices; keep the [host:pid] that opens each line", maxPerProcess)
	}
	if from.rank != noRank && from.rank != p.rank {
		r := l.rank(from.rank, from.host)
		if r.process != nil || p.rank != noRank {
			return secondRun(from.rank)
		}
		p.rank, r.process = from.rank, p
	}
	switch about {
	case using:
		p.used = append(p.used, value)
	case skipping:
		p.skipped = append(p.skipped, value)
	case measuring:
		p.measuring = value
	default:
		// A program that calls setlocale makes printf write a decimal comma. A distance that other output has broken stays unknown.
		if distance, err := strconv.ParseFloat(strings.Replace(value, ",", ".", 1), 32); err == nil {
			p.readings = append(p.readings, reading{p.measuring, distance})
		}
		p.measuring, p.unbound = "", p.unbound || about == unboundDistance
	}
	return nil
}

// readBinding reads a line of --report-bindings. Its process ID is the launcher's, not the rank's.
func (l *Log) readBinding(from origin, rest string) error {
	digits, text, _ := strings.Cut(rest, " ")
	if l.bindings[text] == nil {
		l.bindings[text] = parseBinding(text)
	}
	number, found := numberOr(digits, noRank), l.bindings[text]
	if number == noRank || found == nil {
		return nil
	}
	r := l.rank(number, from.host)
	if r.binding != nil && *r.binding != *found {
		return secondRun(number)
	}
	r.binding = found
	return nil
}

func secondRun(rank int) error {
	return fault.BadInput.Errorf("rank %d starts again, so the log holds more than one run of mpirun; cut it down to one", rank)
}
