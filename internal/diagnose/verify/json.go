package verify

import (
	"io"
	"maps"

	"github.com/railyard-hpc/railyard/internal/render/report"
)

type reportJSON struct {
	Verdict  Verdict   `json:"verdict"`
	Followed *bool     `json:"followed"`
	Findings []Finding `json:"findings"`
	Command  string    `json:"command"`
	runJSON
	Without *runJSON `json:"without_plan"`
	Speedup *float64 `json:"speedup"`
}

type runJSON struct {
	ExitStatus int        `json:"exit_status"`
	Seconds    float64    `json:"seconds"`
	Hosts      []hostJSON `json:"hosts"`
}

type hostJSON struct {
	Name       string          `json:"name"`
	Read       bool            `json:"read"`
	Ports      []portJSON      `json:"ports"`
	Interfaces []interfaceJSON `json:"interfaces"`
}

type portJSON struct {
	Name  string  `json:"name"`
	Ranks int     `json:"planned_ranks"`
	Share float64 `json:"planned_share"`
	Use   Use     `json:"use"`
	trafficJSON
	Errors map[string]uint64 `json:"errors"`
}

type interfaceJSON struct {
	Name  string `json:"name"`
	IPoIB bool   `json:"ipoib"`
	trafficJSON
}

type trafficJSON struct {
	Sent     *uint64 `json:"sent_bytes"`
	Received *uint64 `json:"received_bytes"`
	Doubt    Doubt   `json:"doubt"`
}

func (t Traffic) json(doubt Doubt) trafficJSON {
	if doubt.hidesCount() {
		return trafficJSON{Doubt: doubt}
	}
	return trafficJSON{&t.Sent, &t.Received, doubt}
}

// JSON writes the report with every host's ports and interfaces.
func (r *Report) JSON(w io.Writer) error {
	out := reportJSON{Verdict: r.Verdict(), Findings: r.Findings, Command: r.Command, runJSON: r.runJSON(), Speedup: r.speedup()}
	if r.Without != nil {
		out.Without = new(r.Without.runJSON())
	}
	// The last finding is the least grave, and is a success only if nothing speaks against it.
	if last := r.Findings[len(r.Findings)-1].Verdict; out.Verdict.Blames() || last == Followed || last == SharedMemory {
		out.Followed = new(!out.Verdict.Blames())
	}
	return report.JSON(w, out)
}

func (r *Report) runJSON() runJSON {
	out := runJSON{ExitStatus: r.run.Status, Seconds: r.run.Took.Seconds(), Hosts: []hostJSON{}}
	for _, host := range r.Hosts {
		entry := hostJSON{Name: host.Name, Read: host.Read, Ports: []portJSON{}, Interfaces: []interfaceJSON{}}
		for _, port := range host.Ports {
			errors := map[string]uint64{}
			maps.Copy(errors, port.Errors)
			entry.Ports = append(entry.Ports, portJSON{port.Name, port.Ranks, port.Share, port.Use, port.json(port.Doubt), errors})
		}
		for _, nic := range host.Interfaces {
			entry.Interfaces = append(entry.Interfaces, interfaceJSON{nic.Name, nic.IPoIB, nic.json(nic.Doubt)})
		}
		out.Hosts = append(out.Hosts, entry)
	}
	return out
}
