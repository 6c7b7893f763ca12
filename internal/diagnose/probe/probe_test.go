package probe

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement/site"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// model is a made-up cluster. Its ports carry 100 Gb/s on one fabric, except as its maps say by "host/port".
type model struct {
	Request
	planeOf func(*port) int
	// limits holds what a port sends and receives.
	limits map[string][2]topology.Speed
	// factors holds the cost of crossing sockets, by the number of a host's sockets.
	factors map[int]float64
	failing map[string]outcome
	// failsOnce holds flows whose first timed run fails.
	failsOnce map[string]bool
}

// nodeWith has cards of so many ports on alternating sockets.
func nodeWith(sockets, cards, ports int) *topology.Node {
	node := machines.New(sockets, 1, 4)
	for card := range cards {
		machines.AddCard(node, card%sockets, ports, machines.Gen4x16)
	}
	return node
}

func hostsOf(nodes ...*topology.Node) (hosts []topology.Host) {
	for i, node := range nodes {
		hosts = append(hosts, topology.Host{Name: fmt.Sprint("n", i+1), Topology: node})
	}
	return hosts
}

func clusterOf(hosts int, node *topology.Node) *model {
	return &model{Request: Request{Hosts: hostsOf(slices.Repeat([]*topology.Node{node}, hosts)...)}}
}

func byRail(p *port) int { return p.rail }

func (m *model) execute(r round) (map[flow]outcome, error) {
	type card struct {
		host  *host
		index int
	}
	flowsOn, outcomes := map[card]topology.Speed{}, map[flow]outcome{}
	for _, f := range r.flows {
		for _, c := range slices.Compact([]card{{f[0].host, f[0].CardIndex}, {f[1].host, f[1].CardIndex}}) {
			flowsOn[c]++
		}
	}
	for _, f := range r.flows {
		o := outcome{arrived: true, speed: 100}
		for end, p := range f {
			speed := cmp.Or(m.limits[p.String()][end], 100) / flowsOn[card{p.host, p.CardIndex}]
			if node := p.host.Topology; r.cpus != nil && !node.LocalCPUs(p.Card.Attachment).Covers(r.cpus(f, end)) {
				speed *= topology.Speed(cmp.Or(m.factors[len(node.Sockets)], 1))
			}
			o.speed = min(o.speed, speed)
		}
		if m.planeOf != nil && m.planeOf(f[sender]) != m.planeOf(f[receiver]) {
			o = outcome{apart: true}
		}
		for end, p := range f {
			if failure, fails := m.failing[p.String()]; fails {
				o = outcome{failure: failure.failure}
				o.broken[end] = failure.broken[0]
			}
		}
		if r.counted > 0 && m.failsOnce[f.String()] {
			o, m.failsOnce[f.String()] = outcome{failure: "bad luck"}, false
		}
		outcomes[f] = o
	}
	return outcomes, nil
}

// measured is a result as its JSON has it.
type measured struct {
	*prober
	Ports []struct {
		Host, Name string
		Gbps       *float64
		Slow       bool
		MayBePeer  bool `json:"may_be_peer"`
	}
	Fabrics      [][]string
	RemoteFactor *float64 `json:"remote_factor"`
	Problems     []string
	// longest is the most bytes of arguments that a round took.
	longest int
}

func (m *model) measure(t rapid.TB) *measured {
	t.Helper()
	m.Progress = func(string) {}
	p, err := newProber(m.Request)
	if err != nil {
		t.Fatal(err)
	}
	got := &measured{}
	p.execute = func(r round) (map[flow]outcome, error) {
		args, _ := r.arguments(p.hosts)
		got.longest = max(got.longest, len(strings.Join(args, " ")))
		return m.execute(r)
	}
	var text strings.Builder
	if err := cmp.Or(p.measure(), p.JSON(&text), json.Unmarshal([]byte(text.String()), got)); err != nil {
		t.Fatal(err)
	}
	got.prober = p
	return got
}

// slowPorts marks with ? a port that may not be the end at fault.
func (got *measured) slowPorts() string {
	var names []string
	for _, p := range got.Ports {
		if p.Slow {
			names = append(names, p.Host+"/"+p.Name+map[bool]string{true: "?"}[p.MayBePeer])
		}
	}
	return strings.Join(names, " ")
}

func (got *measured) rules(t *testing.T) (*site.Site, string) {
	t.Helper()
	var text strings.Builder
	testenv.Must(t, got.Rules(&text))
	rules, err := site.Parse("site.toml", []byte(text.String()))
	testenv.Must(t, err)
	return rules, text.String()
}

func TestAnyOneSlowPortIsBlamedAlone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		hosts := rapid.IntRange(1, 7).Draw(t, "hosts")
		planes := hosts > 2 && rapid.Bool().Draw(t, "planes")
		node := nodeWith(2, rapid.IntRange(max(4-hosts, 1), 4).Draw(t, "cards"), rapid.IntRange(1, 2).Draw(t, "ports"))
		m := clusterOf(hosts, node)
		slow := rapid.SampledFrom(m.Hosts).Draw(t, "host").Name + "/" + rapid.SampledFrom(topology.PortNames(node.Ports())).Draw(t, "port")
		m.limits = map[string][2]topology.Speed{slow: rapid.SampledFrom([][2]topology.Speed{{50, 50}, {50, 100}, {100, 50}}).Draw(t, "limits")}
		fabrics := 1
		if planes {
			m.planeOf, fabrics = byRail, len(node.Ports())
		}
		got := m.measure(t)
		if got.slowPorts() != slow || len(got.Fabrics) != fabrics || len(got.Problems) > 0 {
			t.Fatalf("%s is slow, on %d fabrics; got %q on %v, and %q", slow, fabrics, got.slowPorts(), got.Fabrics, got.Problems)
		}
		for _, p := range got.Ports {
			if want := map[bool]float64{true: 50, false: 100}[p.Slow]; p.Gbps == nil || *p.Gbps != want {
				t.Fatalf("%s/%s has %v; want %v", p.Host, p.Name, p.Gbps, want)
			}
		}
	})
}

func TestAPlaneOfTwoPortsCannotTellTheEnd(t *testing.T) {
	m := clusterOf(2, nodeWith(2, 2, 1))
	m.planeOf, m.limits = byRail, map[string][2]topology.Speed{"n2/mlx5_1:1": {50, 50}}
	if got, want := m.measure(t).slowPorts(), "n1/mlx5_1:1? n2/mlx5_1:1?"; got != want {
		t.Errorf("got %q; want %q", got, want)
	}
}

func TestAFailedRunBlamesNoPort(t *testing.T) {
	m := clusterOf(2, nodeWith(2, 2, 1))
	m.limits = map[string][2]topology.Speed{"n2/mlx5_1:1": {50, 50}}
	m.failsOnce = map[string]bool{"n1/mlx5_0:1 to n2/mlx5_0:1": true, "n1/mlx5_1:1 to n2/mlx5_0:1": true}
	if got := m.measure(t); got.slowPorts() != "n2/mlx5_1:1" || len(got.Problems) != 1 {
		t.Errorf("got %q, and %q", got.slowPorts(), got.Problems)
	}
}

func TestAThousandHostsTakeAsManyRoundsAsTwo(t *testing.T) {
	for _, planeOf := range []func(*port) int{nil, byRail} {
		node := nodeWith(2, 8, 1)
		two, many := clusterOf(2, node), clusterOf(1000, node)
		two.planeOf, many.planeOf = planeOf, planeOf
		if few, got := two.measure(t), many.measure(t); got.rounds > few.rounds || few.rounds > 7 || len(got.Fabrics) != len(few.Fabrics) || got.longest > 16<<10 {
			t.Errorf("1,000 hosts take %d rounds of up to %d bytes and find %d fabrics; two take %d and find %d", got.rounds, got.longest, len(got.Fabrics), few.rounds, len(few.Fabrics))
		}
	}
}

func TestFaultsAmongAThousandHosts(t *testing.T) {
	m := clusterOf(1001, nodeWith(2, 2, 1))
	m.limits = map[string][2]topology.Speed{"n7/mlx5_0:1": {50, 50}, "n8/mlx5_0:1": {70, 100}, "n900/mlx5_1:1": {85, 85}}
	m.planeOf = func(p *port) int {
		if p.host.Name == "n500" {
			return 1 - p.rail // swapped cables
		}
		return p.rail
	}
	m.failing = map[string]outcome{}
	for host := 20; host < 1000; host += 30 {
		m.failing[fmt.Sprintf("n%d/mlx5_1:1", host+1)] = outcome{broken: [2]string{"Port number 1 state is Down"}}
	}
	got := m.measure(t)
	if got.slowPorts() != "n7/mlx5_0:1 n8/mlx5_0:1" || got.rounds > 12 || len(got.Problems) != 1 || !strings.HasSuffix(got.Problems[0], "and 29 more: Port number 1 state is Down") {
		t.Errorf("got %q in %d rounds, and %q", got.slowPorts(), got.rounds, got.Problems)
	}
	if len(got.Fabrics) != 2 || len(got.Fabrics[0]) != 1001 || !slices.Contains(got.Fabrics[0], "n500/mlx5_1:1") || len(got.Fabrics[1]) != 1001-33 {
		t.Errorf("got the fabrics %.500s", fmt.Sprint(got.Fabrics))
	}
	if _, text := got.rules(t); strings.Count(text, "[[rule]]") > 12 {
		t.Errorf("like hosts do not share their rules:\n%s", text)
	}
}

func TestAFailureThatSaysNothingSplitsNoFabric(t *testing.T) {
	m := clusterOf(3, nodeWith(2, 2, 1))
	m.failing = map[string]outcome{"n2/mlx5_0:1": {failure: "no result before the deadline"}}
	got := m.measure(t)
	if len(got.Fabrics) != 1 || len(got.Fabrics[0]) != 5 || got.Ports[2].Gbps != nil || !strings.Contains(fmt.Sprint(got.Problems), "n2/mlx5_0:1: it is unknown which") {
		t.Errorf("got %v, and %q", got.Fabrics, got.Problems)
	}
}

func TestOneHost(t *testing.T) {
	for name, c := range map[string]struct {
		node    *topology.Node
		planeOf func(*port) int
		want    string
	}{
		"two cards":  {nodeWith(2, 2, 1), nil, "[[n1/mlx5_0:1 n1/mlx5_1:1]] 100 Gb/s true"},
		"one socket": {nodeWith(1, 1, 2), nil, "[[n1/mlx5_0:1 n1/mlx5_0:2]] 100 Gb/s false"},
		"planes":     {nodeWith(2, 2, 1), byRail, "[[n1/mlx5_0:1] [n1/mlx5_1:1]] unknown false"},
		"refusing":   {machines.MakeRoCE(nodeWith(2, 2, 1), true), byRail, "[] unknown false"},
	} {
		m := clusterOf(1, c.node)
		m.planeOf = c.planeOf
		got := m.measure(t)
		if text := fmt.Sprint(got.Fabrics, got.ports[0].speed(), got.RemoteFactor != nil); text != c.want {
			t.Errorf("%s: got %s; want %s", name, text, c.want)
		}
	}
}

func TestRulesGiveEachKindOfHostItsFactor(t *testing.T) {
	two, four := nodeWith(2, 4, 1), nodeWith(4, 4, 1)
	for _, hosts := range [][]topology.Host{hostsOf(two, four), hostsOf(two, four, two, four, two)} {
		m := &model{Request: Request{Hosts: hosts}, factors: map[int]float64{2: 0.9, 4: 0.5}, limits: map[string][2]topology.Speed{"n1/mlx5_3:1": {40, 40}}}
		got := m.measure(t)
		rules, text := got.rules(t)
		for _, host := range hosts {
			node, err := rules.Apply(host.Name, host.Topology)
			testenv.Must(t, err)
			last, want := node.Ports()[3], cmp.Or(m.limits[host.Name+"/mlx5_3:1"][sender], 100)
			if node.RemoteFactor != m.factors[len(node.Sockets)] || last.Rate != want || last.Fabric.Name != "fabric-1" || *got.RemoteFactor != 0.5 {
				t.Errorf("%s gets the factor %v, and %v on %q, from\n%s", host.Name, node.RemoteFactor, last.Rate, last.Fabric.Name, text)
			}
		}
	}
}

func TestASlowerKindOfPortIsNotSlowAndAPortAtItsRatingGetsNoRule(t *testing.T) {
	node := nodeWith(2, 2, 1)
	node.Ports()[0].Rate, node.Ports()[1].Rate = 104, 26
	m := clusterOf(2, node)
	m.limits = map[string][2]topology.Speed{"n1/mlx5_1:1": {25, 25}, "n2/mlx5_1:1": {25, 25}}
	got := m.measure(t)
	if _, text := got.rules(t); got.slowPorts() != "" || strings.Contains(text, "rate =") {
		t.Errorf("got %q, and\n%s", got.slowPorts(), text)
	}
}

func TestADrainedPortIsMeasuredOnlyByName(t *testing.T) {
	node := nodeWith(2, 2, 1)
	node.Ports()[1].Drain = &topology.Drain{}
	m := clusterOf(2, node)
	for want, include := range map[string][]string{"[[n1/mlx5_0:1 n2/mlx5_0:1]]": nil, "[[n1/mlx5_1:1 n2/mlx5_1:1]]": {"mlx5_1"}} {
		m.Include = include
		if got := m.measure(t); fmt.Sprint(got.Fabrics) != want || len(got.Ports) != 2 {
			t.Errorf("including %v: got %v; want %s", include, got.Fabrics, want)
		}
	}
}

func TestPerftestsMessages(t *testing.T) {
	const (
		refused = "Couldn't connect to n2:18600 Unable to open file descriptor for socket connection"
		down    = "Port number 1 state is Down Couldn't get context for the device"
		memory  = "Couldn't allocate MR failed to create mr"
	)
	for said, want := range map[[2]string]outcome{
		{"Correlation coefficient r^2: 0.779643 < 0.9 65536 31250 0.00 0.00 0.000000"}:                                 {arrived: true, speed: 8.192},
		{"Couldn't read remote address", "Failed to modify QP 17 to RTR Unable to Connect the HCA's through the link"}: {apart: true},
		{"Completion with error at client Failed status 12: wr_id 0 syndrom 0x81"}:                                     {apart: true},
		{"65536 0 0.00 0.00 0.000000"}: {failure: "65536 0 0.00 0.00 0.000000"},
		{refused, down}:                {broken: [2]string{receiver: down}},
		{memory}:                       {failure: memory},
		{}:                             {failure: "no result before the deadline"},
		{refused, memory}:              {failure: memory},
	} {
		if got := outcomeOf(2, said[:]...); got != want {
			t.Errorf("%q: got %+v; want %+v", said, got, want)
		}
	}
	if got := outcomeOf(0, "8192 8 inf 0.00 0.000000", ""); got != (outcome{arrived: true}) {
		t.Errorf("messages that perftest could not time: got %+v", got)
	}
}

func FuzzOutcome(f *testing.F) {
	f.Add("4096 180 0.00 0.35 0.000090", "")
	f.Add("8192 8 -nan -nan -nan", "Port number 1 state is Down")
	f.Fuzz(func(t *testing.T, sent, received string) {
		o := outcomeOf(2, sent, received)
		if _, err := json.Marshal(o.speed); err != nil || o == (outcome{}) || o.arrived && o.apart {
			t.Errorf("got %+v", o)
		}
	})
}

func TestTheTableSetsASlowPortApart(t *testing.T) {
	m := clusterOf(64, nodeWith(2, 2, 1))
	m.planeOf, m.factors, m.limits = byRail, map[int]float64{2: 0.8}, map[string][2]topology.Speed{"n7/mlx5_1:1": {50, 50}}
	var text strings.Builder
	testenv.Must(t, m.measure(t).Print(&text))
	const want = `HOST         PORT      FABRIC    BANDWIDTH
n[1-64]      mlx5_0:1  fabric-1  100 Gb/s
n[1-6,8-64]  mlx5_1:1  fabric-2  100 Gb/s
n7           mlx5_1:1  fabric-2  50 Gb/s    slow: 50% of its like

Crossing sockets on n[1-64] leaves 0.8 of the speed with all far cards busy, and
0.8 for one flow.
Nothing was changed. --format toml prints rules for the site file.
`
	if text.String() != want {
		t.Errorf("got\n%swant\n%s", &text, want)
	}
}
