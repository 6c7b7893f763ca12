package report

import (
	"encoding/json"
	"io"
	"strconv"

	"github.com/railyard-hpc/railyard/internal/diagnose/libraryrules"
	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/explain"
	"github.com/railyard-hpc/railyard/placement/hostlist"
	"github.com/railyard-hpc/railyard/placement/topology"
)

type planHead struct {
	// ID is empty unless a server has stored the plan.
	ID           string           `json:"id"`
	Size         int              `json:"size"`
	Policy       placement.Policy `json:"policy"`
	Network      topology.Network `json:"network"`
	PortsPerRank int              `json:"ports_per_rank"`
	Notes        []explain.Note   `json:"notes"`
	// Prediction is the whole job's, and Slowest names the hosts that it comes from, such as n[3,7].
	Prediction predictionJSON `json:"prediction"`
	Slowest    string         `json:"slowest_hosts"`
	Basis      string         `json:"basis"`
	Hint       string         `json:"hint"`
	Layouts    []layoutJSON   `json:"layouts"`
	// Compare is empty unless it was asked for.
	Compare []libraryrules.Result `json:"compare"`
}

type layoutJSON struct {
	Hosts              []string       `json:"hosts"`
	RanksPerHost       int            `json:"ranks_per_host"`
	DistancesEstimated bool           `json:"distances_estimated"`
	Ports              []loadJSON     `json:"ports"`
	Prediction         predictionJSON `json:"prediction"`
}

type loadJSON struct {
	Name  string             `json:"name"`
	PCI   string             `json:"pci"`
	State topology.PortState `json:"state"`
	// Ranks counts the ranks of one host that use the port.
	Ranks    int             `json:"ranks"`
	Unusable placement.Cause `json:"unusable"`
}

type predictionJSON struct {
	Modelled   bool            `json:"modelled"`
	WorstShare topology.Speed  `json:"worst_share_gbps"`
	Relative   *float64        `json:"of_fastest_card"`
	Limit      placement.Limit `json:"limit"`
	Bottleneck string          `json:"bottleneck"`
}

// seatJSON is the part of a rank that is the same on like hosts.
type seatJSON struct {
	CPUs     cpuset.Set        `json:"cpus"`
	Bound    bool              `json:"bound"`
	Ports    []string          `json:"ports"`
	Home     string            `json:"home"`
	Distance topology.Distance `json:"distance"`
	GPUs     []int             `json:"gpus"`
	Layout   int               `json:"layout"`
	// Reasons has an entry for each port of the layout, in its order.
	Reasons []placement.Reason `json:"reasons"`
}

// PlanJSON writes a plan with a line for each rank. Like hosts share their seats, which are encoded once.
func PlanJSON(w io.Writer, plan *placement.Plan, notes []explain.Note, compare []libraryrules.Result) (err error) {
	seats := map[*placement.Layout][][]byte{}
	for i := range plan.Layouts {
		if seats[&plan.Layouts[i]], err = encodeSeats(&plan.Layouts[i], i); err != nil {
			return err
		}
	}
	return JSONWithRanks(w, headOf(plan, notes, compare), func(yield func([]byte, error) bool) {
		var line []byte
		for rank := range plan.Ranks() {
			// A host's name is plain ASCII, which Go and JSON quote alike.
			line = strconv.AppendInt(append(line[:0], `{"rank":`...), int64(rank.Number), 10)
			line = strconv.AppendQuote(append(line, `,"host":`...), rank.Host)
			line = append(append(line, ','), seats[rank.Layout][rank.Local][len("{"):]...)
			if !yield(line, nil) {
				return
			}
		}
	})
}

func headOf(plan *placement.Plan, notes []explain.Note, compare []libraryrules.Result) planHead {
	head := planHead{
		ID: plan.ID, Size: plan.Size(), Policy: plan.Options.Policy, Network: plan.Network,
		PortsPerRank: plan.PortsPerRank, Notes: orEmpty(notes), Basis: explain.Basis(plan), Hint: explain.Hint(plan), Compare: orEmpty(compare),
	}
	slowest, hosts := slowestHosts(plan)
	head.Prediction, head.Slowest = predictionOf(slowest), hostlist.Compress(hosts)
	for _, group := range HostGroups(plan) {
		layout := group.Layout
		entry := layoutJSON{
			Hosts: group.hostNames(), RanksPerHost: len(layout.Seats), DistancesEstimated: layout.Node.DistancesEstimated(),
			Ports: []loadJSON{}, Prediction: predictionOf(layout),
		}
		loads := layout.Loads()
		for p, port := range layout.Node.Ports() {
			entry.Ports = append(entry.Ports, loadJSON{
				Name: port.Name(), PCI: port.PCI, State: port.State, Ranks: loads[p], Unusable: layout.Unusable[p],
			})
		}
		head.Layouts = append(head.Layouts, entry)
	}
	return head
}

func predictionOf(layout *placement.Layout) predictionJSON {
	p := predictionJSON{Modelled: true, WorstShare: layout.Prediction.WorstShare, Limit: layout.Prediction.Limit, Bottleneck: explain.Bottleneck(layout)}
	if p.Limit != "" {
		p.Relative = &layout.Prediction.Relative
	}
	return p
}

func encodeSeats(layout *placement.Layout, position int) (encoded [][]byte, err error) {
	encoded = make([][]byte, len(layout.Seats))
	for i := range layout.Seats {
		seat := &layout.Seats[i]
		entry := seatJSON{
			CPUs: seat.CPUs, Bound: seat.Bound, Ports: layout.PortNames(seat), Home: layout.HomeName(seat), Distance: seat.Distance(),
			GPUs: gpuIndexes(layout, seat), Layout: position,
			Reasons: lists.Map(seat.Verdicts, func(v placement.Verdict) placement.Reason { return v.Cause.Reason() }),
		}
		if encoded[i], err = json.Marshal(entry); err != nil {
			return nil, err
		}
	}
	return encoded, nil
}
