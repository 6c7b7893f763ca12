package verify

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/internal/diagnose/hostscript"
	"github.com/railyard-hpc/railyard/internal/discover/sysfs"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Reading is what one launch of the reader printed, by rank. It holds only the ranks whose output came whole.
type Reading map[int]*Answer

// Answer is one rank's part of a reading.
type Answer struct {
	Host string
	CPUs cpuset.Set
	// samples is nil but for the first rank of a host.
	samples *[2]sample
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

func readingOf(records hostscript.Records) Reading {
	reading, errorCounters := Reading{}, sysfs.ErrorCounters()
	for rank, said := range records {
		answer := &Answer{}
		for _, fields := range said {
			answer.add(fields, errorCounters)
		}
		if answer.Host != "" {
			reading[rank] = answer
		}
	}
	return reading
}

func (a *Answer) add(fields []string, errorCounters map[string]uint64) {
	if len(fields) < 3 {
		return
	}
	if fields[0] == "rank" {
		a.Host = fields[1]
		a.CPUs, _ = cpuset.Parse(fields[2]) // else they stay unknown
		return
	}
	if a.samples == nil {
		a.samples = new([2]sample)
	}
	s, name := &a.samples[0], fields[2]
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
	driver, _, _ := strings.Cut(name, "_") // until the reader names it: hfi1 for hfi1_0
	for _, field := range fields {
		key, text, _ := strings.Cut(field, "=")
		if key == "DRIVER" {
			driver = text
		}
		ties := []tie{tieSoftware, tieEthernet, tieIPoIB}
		if i := slices.Index(ties, tie(key)); i >= 0 && text != "" {
			port.tie, port.beside = ties[i], strings.Split(text, ",")
		}
		if _, isError := errorCounters[key]; isError && values[key] > 0 {
			if port.errors == nil {
				port.errors = sysfs.Counters{}
			}
			port.errors[key] = values[key]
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
