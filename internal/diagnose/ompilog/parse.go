package ompilog

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/railyard-hpc/railyard/internal/text/charset"
	"github.com/railyard-hpc/railyard/internal/text/textfile"
	"github.com/railyard-hpc/railyard/placement/fault"
)

// maxPerProcess bounds the distances, and the ports, that one process may report.
const maxPerProcess = 1024

// messages matches all that is read of a log. It is compiled late, as railyard starts once for each task.
var messages = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`openib: using (?:port|device) (?P<used>[\w.-]+)` +
		`|openib: skipping device (?P<skipped>[\w.-]+)[^[]*too far` +
		`|Checking distance (?:from this process to|for) device=(?P<measuring>[\w.-]+)` +
		`|Proc(?:ess)? is (?P<not>not )?bound: distance(?:=| to device is )(?P<distance>[\d.,]*)` +
		`|MCW rank (?P<rank>\d+) (?:(?:is )?(?P<unbound>not bound)|bound to ` + bindingPattern + `)`)
})

// Parse reads the output of one run of mpirun. It passes over all that is not
// about devices or bindings, even within a line.
func Parse(data []byte) (*Log, error) {
	for magic, program := range map[string]string{"\x1f\x8b": "zcat", "BZh9": "bzcat", "\xfd7zXZ": "xzcat", "\x28\xb5\x2f\xfd": "zstdcat", "PK\x03\x04": "unzip -p"} {
		if bytes.HasPrefix(data, []byte(magic)) {
			return nil, fault.BadInput.Errorf("the log is compressed; pipe it in, as in '%s FILE | railyard explain --log -'", program)
		}
	}
	log, lines := &Log{ranks: map[int]*rank{}, processes: map[origin]*process{}}, bufio.NewScanner(charset.NewReader(data))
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
	// Most lines are the program's own, and this passes over them far sooner than the pattern does.
	if !strings.Contains(line, "openib: ") && !strings.Contains(line, " distance") && !strings.Contains(line, "MCW rank") {
		return nil
	}
	for m := messages().FindStringSubmatch(line); m != nil; m = messages().FindStringSubmatch(line) {
		part := func(name string) string { return m[messages().SubexpIndex(name)] }
		read := l.readDevice
		if part("rank") != "" {
			read = l.readBinding
		}
		var before string
		before, line, _ = strings.Cut(line, m[0])
		if err := read(originOf(before), part); err != nil {
			return err
		}
	}
	return nil
}

// readDevice reads a message of the openib BTL, and ties its process to a rank once that is told.
func (l *Log) readDevice(from origin, part func(string) string) error {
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
	// A program that calls setlocale makes printf write a decimal comma. A distance that other output has broken stays unknown.
	switch distance, err := strconv.ParseFloat(strings.Replace(part("distance"), ",", ".", 1), 32); {
	case part("used") != "":
		p.used = append(p.used, part("used"))
	case part("skipped") != "":
		p.skipped = append(p.skipped, part("skipped"))
	case err == nil:
		p.readings = append(p.readings, reading{p.measuring, distance})
	}
	p.measuring, p.unbound = part("measuring"), p.unbound || part("not") != ""
	return nil
}

// readBinding reads a line of --report-bindings. Its process ID is the launcher's, not the rank's.
func (l *Log) readBinding(from origin, part func(string) string) error {
	number, found := numberOr(part("rank"), noRank), binding{part("list"), part("picture"), part("threads")}
	if number == noRank || found.unbound() && part("unbound") == "" {
		return nil
	}
	r := l.rank(number, from.host)
	if r.binding != nil && *r.binding != found {
		return secondRun(number)
	}
	r.binding = &found
	return nil
}

func secondRun(rank int) error {
	return fault.BadInput.Errorf("rank %d starts again, so the log holds more than one run of mpirun; cut it down to one", rank)
}
