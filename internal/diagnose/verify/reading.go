package verify

import (
	"bufio"
	"cmp"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/internal/discover/sysfs"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Reading is what one launch of the probe printed, by rank. It holds only the ranks whose output came whole.
type Reading map[int]*Answer

// Answer is one rank's part of a reading.
type Answer struct {
	Host string
	CPUs cpuset.Set
	// samples is nil but for the first rank of a host.
	samples *[2]sample
	// records holds the numbers of those read so far, until the last is.
	records []int
}

// sample is a host's counters at one moment.
type sample struct {
	ports      []portSample
	interfaces []interfaceSample
	// segments counts TCP's, and loopback the bytes that the host sent to itself.
	segments, loopback counts
}

type portSample struct {
	name           string
	active         bool
	bytes, packets counts
	// errors holds the error counters that are not zero.
	errors sysfs.Counters
	// beside names the interfaces that share the port's wire.
	beside []string
	tie    tie
}

// tie says how a port's counters relate to those of the interfaces beside it.
type tie string

const (
	// tieSoftware: the interface counts all the bytes, and the port none.
	tieSoftware tie = "software"
	// tieEthernet: with some drivers the interface counts the port's bytes too.
	tieEthernet tie = "ethernet"
	// tieIPoIB: the port counts the interfaces' bytes too.
	tieIPoIB tie = "ipoib"
)

type interfaceSample struct {
	name           string
	ipoib          bool
	bytes, packets counts
}

// counts is a counter for each direction.
type counts struct {
	sent, received uint64
	known          bool
	// full is set when one of the two can count no higher.
	full bool
}

// parseReading parses the output of Probe, among whatever else the launcher printed.
func parseReading(output io.Reader) (Reading, error) {
	whole, unfinished := Reading{}, Reading{}
	errorCounters := sysfs.ErrorCounters()
	lines := bufio.NewScanner(output)
	lines.Buffer(nil, 1<<20)
	for lines.Scan() {
		for text := range strings.SplitSeq(lines.Text(), "{railyard ") {
			rank, number, fields := parseRecord(text)
			if fields == nil || whole[rank] != nil {
				continue
			}
			if unfinished[rank] == nil {
				unfinished[rank] = &Answer{}
			}
			switch answer := unfinished[rank]; {
			case slices.Contains(answer.records, number):
			case fields[0] != "end":
				answer.records = append(answer.records, number)
				answer.add(fields, errorCounters)
			case len(answer.records) == number-1 && answer.Host != "":
				answer.records, whole[rank] = nil, answer
				delete(unfinished, rank)
			}
		}
	}
	return whole, lines.Err()
}

// parseRecord reads "RANK NUMBER FIELD... RANK}". It returns no fields for anything else.
func parseRecord(text string) (rank, number int, fields []string) {
	body, _, closed := strings.Cut(text, "}")
	words := strings.Fields(body)
	if !closed || len(words) < 4 || words[0] != words[len(words)-1] {
		return 0, 0, nil
	}
	rank, rankErr := strconv.Atoi(words[0])
	number, numberErr := strconv.Atoi(words[1])
	if rankErr != nil || numberErr != nil || rank < 0 {
		return 0, 0, nil
	}
	return rank, number, words[2 : len(words)-1]
}

func (a *Answer) add(fields []string, errorCounters map[string]uint64) {
	if len(fields) < 3 {
		return
	}
	if fields[0] == "rank" {
		a.Host = strings.Clone(fields[1])
		a.CPUs, _ = cpuset.Parse(fields[2]) // else they stay unknown
		return
	}
	if a.samples == nil {
		a.samples = new([2]sample)
	}
	s, name := &a.samples[0], strings.Clone(fields[2])
	if fields[1] != "0" {
		s = &a.samples[1]
	}
	values := parseValues(fields[3:])
	switch fields[0] {
	case "port":
		s.ports = append(s.ports, parsePort(name, fields[3:], values, errorCounters))
	case "net":
		const infiniBand, loopback = 32, 772
		if values["type"] == loopback {
			s.loopback = bytesOf(values, "")
		} else {
			packets := countsOf(values, "statistics/tx_packets", "statistics/rx_packets")
			s.interfaces = append(s.interfaces, interfaceSample{name, values["type"] == infiniBand, bytesOf(values, ""), packets})
		}
	case "tcp":
		s.segments = countsOf(values, "sent", "received")
	}
}

// parseValues keeps the fields that are a name and a number. A virtual function's counter may read N/A.
func parseValues(fields []string) sysfs.Counters {
	values := sysfs.Counters{}
	for _, field := range fields {
		name, text, _ := strings.Cut(field, "=")
		if value, err := strconv.ParseUint(text, 10, 64); err == nil {
			values[name] = value
		}
	}
	return values
}

func parsePort(name string, fields []string, values sysfs.Counters, errorCounters map[string]uint64) portSample {
	port := portSample{
		name: name, active: topology.StateNumbered(int(values["state"])) == topology.Active,
		packets: cmp.Or(countsOf(values, packetsSent, packetsReceived), countsOf(values, softPacketsSent, softPacketsReceived)),
	}
	driver, _, _ := strings.Cut(name, "_") // until the probe names it: hfi1 for hfi1_0
	for _, field := range fields {
		key, text, _ := strings.Cut(field, "=")
		if key == "DRIVER" {
			driver = text
		}
		ties := []tie{tieSoftware, tieEthernet, tieIPoIB}
		if i := slices.Index(ties, tie(key)); i >= 0 && text != "" {
			port.tie, port.beside = ties[i], strings.Split(strings.Clone(text), ",")
		}
		if _, isError := errorCounters[key]; isError && values[key] > 0 {
			if port.errors == nil {
				port.errors = sysfs.Counters{}
			}
			port.errors[strings.Clone(key)] = values[key]
		}
	}
	port.bytes = bytesOf(values, driver)
	return port
}

func bytesOf(values sysfs.Counters, driver string) counts {
	sent, countsSent := values.SentBytes(driver)
	received, countsReceived := values.ReceivedBytes(driver)
	return counts{sent, received, countsSent && countsReceived, values.BytesFull()}
}

func countsOf(values sysfs.Counters, sentName, receivedName string) counts {
	sent, countsSent := values[sentName]
	received, countsReceived := values[receivedName]
	return counts{sent: sent, received: received, known: countsSent && countsReceived}
}
