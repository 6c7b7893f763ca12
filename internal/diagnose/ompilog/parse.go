package ompilog

import (
	"bufio"
	"bytes"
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

// form is one kind of message: the words that open it, and what reads the rest.
type form struct {
	opening string
	read    func(p *parser, from origin, rest string) error
}

func forms() []form {
	return []form{
		{"openib: using port ", (*parser).using},
		{"openib: using device ", (*parser).using},
		{"openib: skipping device ", (*parser).skipping},
		{"Checking distance from this process to device=", (*parser).measuring},
		{"Checking distance for device=", (*parser).measuring},
		{"Process is bound: distance to device is ", (*parser).distance},
		{"Proc is bound: distance=", (*parser).distance},
		{"Process is not bound: distance to device is ", (*parser).unbound},
		{"MCW rank ", (*parser).binding},
	}
}

type parser struct {
	ranks     map[int]*rank
	processes map[origin]*process
}

// Parse reads the output of one run of mpirun. It passes over all that is not
// about devices or bindings, even within a line.
func Parse(data []byte) (*Log, error) {
	for magic, program := range map[string]string{"\x1f\x8b": "zcat", "BZh9": "bzcat", "\xfd7zXZ": "xzcat", "\x28\xb5\x2f\xfd": "zstdcat", "PK\x03\x04": "unzip -p"} {
		if bytes.HasPrefix(data, []byte(magic)) {
			return nil, fault.BadInput.Errorf("the log is compressed; pipe it in, as in '%s FILE | railyard explain --log -'", program)
		}
	}
	p := parser{ranks: map[int]*rank{}, processes: map[origin]*process{}}
	known, lines := forms(), bufio.NewScanner(charset.NewReader(data))
	// A progress bar can make one line of the whole log, and UTF-16 grows as it is decoded.
	lines.Buffer(nil, 2*textfile.MaxBytes)
	for number := 1; lines.Scan(); number++ {
		// A log that was pasted from a web page or a mail has no-break spaces.
		if err := p.line(strings.ReplaceAll(lines.Text(), "\u00a0", " "), known); err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
	}
	if err := lines.Err(); err != nil {
		return nil, fault.BadInput.Errorf("cannot decode the log (%w); save it as UTF-8", err)
	}
	if len(p.processes) == 0 {
		return nil, fault.BadInput.Errorf("the log does not say which devices Open MPI chose; " +
			"add '--mca btl_base_verbose 5 --report-bindings --tag-output' to mpirun and save standard error too (2>&1). " +
			"Only the openib BTL of Open MPI 1.8 to 4.1 prints its choice, and 4.x needs '--mca pml ob1 --mca btl_openib_allow_ib 1' to use it")
	}
	log := &Log{ranks: p.ranks}
	for _, proc := range p.processes {
		if proc.rank == noRank {
			log.unranked = append(log.unranked, proc)
		}
	}
	slices.SortFunc(log.unranked, byHostAndPID)
	return log, nil
}

// line reads each message of a line. Ranks that write at once can put several on one.
func (p *parser) line(line string, known []form) error {
	type message struct {
		form
		at int
	}
	var messages []message
	for _, f := range known {
		for at := 0; ; at += len(f.opening) {
			next := strings.Index(line[at:], f.opening)
			if next < 0 {
				break
			}
			at += next
			messages = append(messages, message{f, at})
		}
	}
	slices.SortFunc(messages, func(a, b message) int { return a.at - b.at })
	previous := 0
	for i, m := range messages {
		end := len(line)
		if i+1 < len(messages) {
			end = messages[i+1].at
		}
		rest := strings.TrimPrefix(line[m.at:end], m.opening)
		if err := m.read(p, originOf(line[previous:m.at]), strings.TrimSpace(rest)); err != nil {
			return err
		}
		previous = m.at
	}
	return nil
}

// processOf returns the process that wrote a message, and ties it to its rank once that is told.
func (p *parser) processOf(from origin) (*process, error) {
	key := from
	if from.pid != 0 {
		key.rank = noRank
	}
	proc := p.processes[key]
	if proc == nil {
		proc = &process{origin: origin{host: from.host, pid: from.pid, rank: noRank}}
		p.processes[key] = proc
	}
	if max(len(proc.readings), len(proc.used), len(proc.skipped)) >= maxPerProcess {
		return nil, fault.TooLarge.Errorf("one process reports more than the limit of %d devices; keep the [host:pid] that opens each line", maxPerProcess)
	}
	if from.rank == noRank || from.rank == proc.rank {
		return proc, nil
	}
	r := p.rank(from.rank, from.host)
	if r.process != nil || proc.rank != noRank {
		return nil, secondRun(from.rank)
	}
	proc.rank, r.process = from.rank, proc
	return proc, nil
}

func (p *parser) rank(number int, host string) *rank {
	if p.ranks[number] == nil {
		p.ranks[number] = &rank{}
	}
	r := p.ranks[number]
	if r.host == "" {
		r.host = host
	}
	return r
}

func secondRun(rank int) error {
	return fault.BadInput.Errorf("rank %d starts again, so the log holds more than one run of mpirun; cut it down to one", rank)
}

func (p *parser) using(from origin, rest string) error {
	return p.withDevice(from, rest, func(proc *process, name string) {
		if port, ok := strings.CutPrefix(rest[len(name):], ":"); ok && leading(port, decimalDigits) != "" {
			name += ":" + leading(port, decimalDigits)
		}
		proc.used = appendNew(proc.used, name)
	})
}

func (p *parser) skipping(from origin, rest string) error {
	if !strings.Contains(rest, "too far") {
		return nil
	}
	return p.withDevice(from, rest, func(proc *process, name string) { proc.skipped = appendNew(proc.skipped, name) })
}

func (p *parser) measuring(from origin, rest string) error {
	return p.withDevice(from, rest, func(proc *process, name string) { proc.measuring = name })
}

// withDevice records a message whose rest starts with the name of a device.
func (p *parser) withDevice(from origin, rest string, record func(*process, string)) error {
	name := leading(rest, nameLetters)
	if name == "" {
		return nil
	}
	proc, err := p.processOf(from)
	if err == nil {
		record(proc, name)
	}
	return err
}

func (p *parser) distance(from origin, rest string) error {
	// A program that calls setlocale makes printf write a decimal comma.
	value, invalid := strconv.ParseFloat(strings.Replace(leading(rest, decimalDigits+".,"), ",", ".", 1), 32)
	proc, err := p.processOf(from)
	if err != nil {
		return err
	}
	// A distance that other output has broken stays unknown.
	if invalid == nil {
		proc.readings = append(proc.readings, reading{device: proc.measuring, value: value})
	}
	proc.measuring = ""
	return nil
}

func (p *parser) unbound(from origin, rest string) error {
	proc, err := p.processOf(from)
	if err != nil {
		return err
	}
	proc.unbound = true
	return p.distance(from, rest)
}

// binding reads a line of --report-bindings. Its process ID is the launcher's, not the rank's.
func (p *parser) binding(from origin, rest string) error {
	digits := leading(rest, decimalDigits)
	number, found := numberOr(digits, noRank), parseBinding(strings.TrimSpace(rest[len(digits):]))
	if number == noRank || found == nil {
		return nil
	}
	r := p.rank(number, from.host)
	if r.binding != nil && *r.binding != *found {
		return secondRun(number)
	}
	r.binding = found
	return nil
}

func appendNew(names []string, name string) []string {
	if slices.Contains(names, name) {
		return names
	}
	return append(names, name)
}
