package verify

import (
	"cmp"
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
	// samples is empty but for the first rank of a host.
	samples [2]sample
}

// sample is a host's counters at one moment, under the reader's words: port, net and tcp.
type sample map[string][]device

// device is what the reader said of a port, an interface or TCP.
type device struct {
	name string
	// fields are like state=4 or counters/symbol_error=7.
	fields []string
}

func readingOf(records hostscript.Records) Reading {
	reading := Reading{}
	for rank, said := range records {
		answer := &Answer{samples: [2]sample{{}, {}}}
		for _, words := range said {
			switch {
			case len(words) < 3:
			case words[0] == "rank":
				answer.Host, reading[rank] = words[1], answer
				answer.CPUs, _ = cpuset.Parse(words[2]) // else they stay unknown
			case words[1] == "0" || words[1] == "1":
				s := answer.samples[words[1][0]-'0']
				s[words[0]] = append(s[words[0]], device{words[2], words[3:]})
			}
		}
	}
	return reading
}

func (a *Answer) sampled() bool { return a != nil && len(a.samples[0]) > 0 }

func (d device) field(name string) string {
	for _, field := range d.fields {
		if text, found := strings.CutPrefix(field, name+"="); found {
			return text
		}
	}
	return ""
}

func (d device) active() bool {
	state, _ := strconv.Atoi(d.field("state"))
	return topology.StateNumbered(state) == topology.Active
}

// counters returns the fields that are numbers, which a virtual function's "N/A" is not.
// It adds the bytes, from whichever counters the driver has, as sent and received.
func (d device) counters() sysfs.Counters {
	values := sysfs.Counters{}
	for _, field := range d.fields {
		name, text, _ := strings.Cut(field, "=")
		if value, err := strconv.ParseUint(text, 10, 64); err == nil {
			values[name] = value
		}
	}
	byName, _, _ := strings.Cut(d.name, "_") // hfi1 for hfi1_0
	driver := cmp.Or(d.field("DRIVER"), byName)
	sent, countsSent := values.SentBytes(driver)
	if received, countsReceived := values.ReceivedBytes(driver); countsSent && countsReceived {
		values["sent"], values["received"] = sent, received
	}
	return values
}
