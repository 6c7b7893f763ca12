package probe

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/placement/hostlist"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// fabricNames returns the name of each settled port's fabric: the site file's, if no other fabric has it, or else a number.
func (r *Result) fabricNames() map[*port]string {
	names, used := map[*port]string{}, map[string]bool{"": true}
	for _, fabric := range r.fabrics {
		name := fabric[0].Fabric.Name
		for number := 1; used[name]; number++ {
			name = "fabric-" + strconv.Itoa(number)
		}
		used[name] = true
		for _, p := range fabric {
			names[p] = name
		}
	}
	return names
}

// Print writes a row for each slow port, and one for all the like ports that are sound.
func (r *Result) Print(w io.Writer) error {
	type row struct {
		port, fabric, remark string
		like                 like
		// only is set for a slow port.
		only *port
	}
	var rows lists.Groups[row, *port]
	fabrics := r.fabricNames()
	for _, p := range r.ports {
		key := row{port: p.Name(), fabric: cmp.Or(fabrics[p], "unknown"), like: p.like}
		switch {
		case r.slow(p):
			key.only, key.remark = p, fmt.Sprintf("slow: %.0f%% of its like", 100*float64(p.speed()/r.usual[p.like]))
			if r.mayBePeers(p) {
				key.remark += ", or its peer is"
			}
		case !p.speed().Known() && len(r.timed) > 0:
			key.remark = "not measured"
		}
		rows.Add(key, p)
	}
	table := report.Table{Header: []string{"HOST", "PORT", "FABRIC", "BANDWIDTH", ""}}
	for key, ports := range rows.All() {
		hosts := lists.Map(ports, func(p *port) string { return p.host.Name })
		table.Rows = append(table.Rows, []report.Cell{
			{Text: report.Hosts(hosts)}, {Text: key.port}, {Text: key.fabric}, {Text: medianSpeed(ports).String()}, {Text: key.remark, Tone: report.Bad},
		})
	}
	page := report.NewPage(w)
	page.Table(table)
	page.Gap()
	for _, c := range r.crossings {
		oneFlow := "an unknown part"
		if c.oneFlow != 0 {
			oneFlow = fmt.Sprint(c.oneFlow)
		}
		page.Textf("Crossing sockets on %s leaves %v of the speed with all far cards busy, and %s for one flow.", report.Hosts(c.hosts), c.allCards, oneFlow)
	}
	if r.crossings == nil && len(r.timed) > 0 {
		page.Textf("The cost of crossing sockets is unknown: measuring it takes two sockets, and a sound card of known locality.")
	}
	for _, problem := range r.problemList() {
		page.Paragraph(report.Caution, "problem: ", problem)
	}
	page.Textf("Nothing was changed. --format toml prints rules for the site file.")
	return page.Flush()
}

func medianSpeed(ports []*port) topology.Speed { return quantile(lists.Map(ports, (*port).speed), 0.5) }

func (r *Result) problemList() []string {
	list := []string{}
	for problem, where := range r.problems.All() {
		const mostNamed = 4
		where = slices.Compact(slices.Sorted(slices.Values(where)))
		if len(where) > mostNamed {
			where = append(where[:mostNamed], fmt.Sprintf("and %d more", len(where)-mostNamed))
		}
		list = append(list, strings.Join(where, ", ")+": "+problem)
	}
	return list
}

// JSON writes every port, with null for what was not measured.
func (r *Result) JSON(w io.Writer) error {
	type portJSON struct {
		Host      string         `json:"host"`
		Name      string         `json:"name"`
		Speed     topology.Speed `json:"gbps"`
		Slow      *bool          `json:"slow"`
		MayBePeer bool           `json:"may_be_peer"`
		Sends     topology.Speed `json:"send_gbps"`
		Receives  topology.Speed `json:"receive_gbps"`
	}
	type crossingJSON struct {
		Hosts    []string `json:"hosts"`
		OneFlow  *float64 `json:"one_flow"`
		AllCards float64  `json:"all_cards"`
	}
	out := struct {
		Ports        []portJSON     `json:"ports"`
		Fabrics      [][]string     `json:"fabrics"`
		RemoteFactor *float64       `json:"remote_factor"`
		Crossings    []crossingJSON `json:"crossings"`
		Problems     []string       `json:"problems"`
	}{Fabrics: make([][]string, len(r.fabrics)), Crossings: []crossingJSON{}, Problems: r.problemList()}
	for _, p := range r.ports {
		entry := portJSON{p.host.Name, p.Name(), p.speed(), nil, r.mayBePeers(p), p.best[sender], p.best[receiver]}
		if p.speed().Known() {
			entry.Slow = new(r.slow(p))
		}
		out.Ports = append(out.Ports, entry)
	}
	for i, fabric := range r.fabrics {
		out.Fabrics[i] = lists.Map(fabric, (*port).String)
	}
	for _, c := range r.crossings {
		entry := crossingJSON{Hosts: c.hosts, AllCards: c.allCards}
		if c.oneFlow != 0 {
			entry.OneFlow = &c.oneFlow
		}
		if out.Crossings = append(out.Crossings, entry); out.RemoteFactor == nil || c.allCards < *out.RemoteFactor {
			out.RemoteFactor = &c.allCards
		}
	}
	return report.JSON(w, out)
}

// Rules writes the rules for the site file that follow from the result.
func (r *Result) Rules(w io.Writer) error {
	type hostSetting struct{ host, setting string }
	var portsOf lists.Groups[hostSetting, string]
	fabrics, rates := r.fabricNames(), r.rates()
	for _, p := range r.ports {
		if name := fabrics[p]; name != "" {
			portsOf.Add(hostSetting{p.host.Name, fmt.Sprintf("fabric = %q", name)}, p.Name())
		}
		if rate := rates[p]; rate.Known() {
			portsOf.Add(hostSetting{p.host.Name, "rate = " + strings.TrimSuffix(rate.String(), " Gb/s")}, p.Name())
		}
	}
	var hostsOf lists.Groups[string, string]
	for key, ports := range portsOf.All() {
		hostsOf.Add(fmt.Sprintf("ports = %q\n%s", strings.Join(ports, ","), key.setting), key.host)
	}
	for _, c := range r.crossings {
		hostsOf.Add(fmt.Sprint("remote_factor = ", c.allCards), c.hosts...)
	}
	text := []byte("# Rules of separate probes share the names of fabrics, and so declare those connected.\n")
	for _, problem := range r.problemList() {
		text = fmt.Appendf(text, "# problem: %s\n", report.Printable(problem))
	}
	for rule, hosts := range hostsOf.All() {
		text = fmt.Appendf(text, "\n[[rule]]\nhosts = %q\n%s\nreason = \"measured by railyard probe\"\n", hostlist.Compress(hosts), rule)
	}
	_, err := w.Write(text)
	return err
}

// rates returns the speeds that the planner should be told. Sound ports get the median of those like them, so that noise
// does not set hosts apart. A port within a tenth of its rating gets no rule, which would hide it if it later came up slow.
func (r *Result) rates() map[*port]topology.Speed {
	var sound lists.Groups[like, *port]
	rates := map[*port]topology.Speed{}
	for _, p := range r.ports {
		switch {
		case p.BondMembers > 1 || p.Cable != 0:
			// Its rate is that of several links, of which a flow takes one.
		case r.slow(p):
			rates[p] = p.speed()
		case p.speed().Known():
			sound.Add(p.like, p)
		}
	}
	for _, ports := range sound.All() {
		median := medianSpeed(ports)
		for _, p := range ports {
			if rated := p.ratedSpeed(); p.RateSetBy != "" || !rated.Known() || median < 0.9*rated {
				rates[p] = median
			}
		}
	}
	return rates
}
