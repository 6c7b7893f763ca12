package verify

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/railyard-hpc/railyard/client/launch"
	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/internal/testenv"
)

// step is something that happens on each host, which is given with its position.
type step func(h fakeHost, i int)

func exchange(bytes int, ports ...string) step {
	return func(h fakeHost, _ int) {
		for _, port := range ports {
			h.rdma(port, bytes, bytes)
		}
	}
}

func overIP(name string, sent, received int) step {
	return func(h fakeHost, _ int) { h.ip(name, sent, received) }
}

func ipoibPackets(count int) step {
	return func(h fakeHost, _ int) {
		h.raise("sys/class/net/ibx/statistics/tx_packets", count)
		h.raise("sys/class/net/ibx/statistics/rx_packets", count)
	}
}

func write(port, file, value string) step {
	return func(h fakeHost, _ int) { h.WritePort(port, file, value) }
}

func filesThroughBoth(h fakeHost, _ int) {
	h.rdma(near, 900*mebi, mebi)
	h.rdma(far, 900*mebi, mebi)
}

func soft(h fakeHost, _ int) {
	h.makeSoft(near, "rail0")
	h.makeSoft(far, "rail1")
}

func softRDMA(port, name string) step {
	return func(h fakeHost, _ int) {
		h.ip(name, 8*mebi, 8*mebi)
		h.raise(portFile(port, softPacketsSent), 2500)
		h.raise(portFile(port, softPacketsReceived), 2500)
	}
}

// neighbour sends through far while the reader pauses.
const neighbour = `f=sys/class/infiniband/mlx4_1/ports/1/counters/port_xmit_data; read n <$f; echo $((n + 400000)) >$f`

type scenario struct {
	name           string
	hosts          int
	before, during []step
	inPause        string
	adjust         func(*Run)
	want           Verdict
	saying         string
}

func (s scenario) judge(t *testing.T) *Report {
	c := newCluster(t, cmp.Or(s.hosts, 2))
	take := func(steps []step) Reading {
		for i, host := range c.hosts {
			for _, step := range steps {
				step(host, i)
			}
		}
		return c.read(t, s.inPause)
	}
	c.Before = take(s.before)
	c.After = take(s.during)
	if s.adjust != nil {
		s.adjust(&c.Run)
	}
	return Judge(c.Run)
}

func TestVerdicts(t *testing.T) {
	both, oneRail, tcp := exchange(8*mebi, near, far), exchange(8*mebi, near), overIP("eth0", 8*mebi, 8*mebi)
	full := fmt.Sprint(uint64(math.MaxUint32))
	asIs := func(r *Run) { r.AsIs = true }
	bothPortsEach := func(r *Run) {
		seats := r.Plan.Layouts[0].Seats
		seats[0].Ports = append(seats[0].Ports, seats[1].Ports...)
		seats[1].Ports = seats[0].Ports
	}
	mpich := func(r *Run) { r.Settings.Library.Family = launch.MPICH }
	packets := func(count string) []step {
		return []step{write(near, packetsSent, count), write(near, packetsReceived, count)}
	}
	for _, s := range []scenario{
		{name: "both rails", during: []step{both}, want: Followed},
		{name: "one rail", during: []step{oneRail, exchange(4000, far)}, want: IdleRail, saying: "planned mlx4_1:1 stayed idle on n[1-2]"},
		{name: "MPICH on the homes alone", during: []step{oneRail}, adjust: func(r *Run) { bothPortsEach(r); mpich(r) }, want: Followed},
		{name: "MPICH on the lists", during: []step{both}, adjust: func(r *Run) { bothPortsEach(r); mpich(r) }, want: Followed},
		{name: "MPICH off its one home", during: []step{oneRail}, adjust: mpich, want: IdleRail},
		{name: "uneven but used", during: []step{oneRail, exchange(mebi/2, far)}, want: Followed},
		{name: "one way only", want: Followed, during: []step{func(h fakeHost, i int) {
			h.rdma(near, i*8*mebi, (1-i)*8*mebi)
			h.rdma(far, i*8*mebi, (1-i)*8*mebi)
		}}},
		{name: "another port", during: []step{exchange(8*mebi, near, spare)}, want: UnplannedRail, saying: "used mlx4_0:2 on n[1-2]"},
		{name: "TCP", during: []step{tcp}, want: TCP, saying: "in place of mlx4_0:1, mlx4_1:1 on"},
		{name: "one rank on TCP", during: []step{oneRail, tcp}, want: TCP, saying: "in place of mlx4_1:1 on"},
		{name: "IPoIB, which the port counts too", during: []step{overIP("ibx", 8*mebi, 8*mebi), exchange(8*mebi+300_000, near)}, want: IPoIB,
			saying: "on mlx4_0:1, mlx4_1:1 on"},
		{name: "IPoIB in small packets, whose headers the port counts too", want: IPoIB, saying: "on mlx4_0:1, mlx4_1:1 on",
			before: []step{ipoibPackets(0)},
			during: []step{overIP("ibx", 100*80_000, 100*80_000), ipoibPackets(80_000), exchange(136*80_000, near)}},
		{name: "errors", during: []step{both, write(far, "counters/symbol_error", "9")}, want: Errors, saying: "Errors rose on mlx4_1:1"},
		{name: "one host", hosts: 1, during: []step{overIP("lo", 400_000, 400_000), overIP("eth0", 8*mebi, mebi)}, want: SharedMemory},
		{name: "one host, TCP to itself", hosts: 1, during: []step{overIP("lo", 8*mebi, 8*mebi)}, want: CannotTell, saying: "to itself"},
		{name: "one host, failed job", hosts: 1, adjust: func(r *Run) { r.Status = 132 }, want: CannotTell, saying: "job failed"},
		{name: "both rails, and TCP within each host", during: []step{both, overIP("lo", 80*mebi, 80*mebi)}, want: Followed},
		{name: "one host, busy card", hosts: 1, during: []step{oneRail}, want: CannotTell, saying: "needs no port"},

		{name: "soft-RoCE", before: []step{soft}, during: []step{softRDMA(near, "rail0"), softRDMA(far, "rail1")}, want: Followed},
		{name: "soft-RoCE, one rail", before: []step{soft}, during: []step{softRDMA(near, "rail0")}, want: IdleRail},
		{name: "TCP on the wires of soft-RoCE", before: []step{soft}, want: TCP,
			during: []step{overIP("rail0", 8*mebi, 8*mebi), overIP("rail1", 8*mebi, 8*mebi)}},
		{name: "64-bit counters beside stuck ones", want: Followed,
			before: []step{write(far, "counters/port_xmit_data", full), write(far, "counters_ext/port_xmit_data_64", "0"), write(far, "counters_ext/port_rcv_data_64", "0")},
			during: []step{oneRail, write(far, "counters_ext/port_xmit_data_64", "2000000"), write(far, "counters_ext/port_rcv_data_64", "2000000")}},
		{name: "counter fills up during the job", during: []step{both, write(far, "counters/port_xmit_data", full), write(near, "counters/port_xmit_data", full)}, want: Followed},

		{name: "stuck counter", before: []step{write(far, "counters/port_xmit_data", full), write(far, "counters/port_rcv_data", full)},
			during: []step{oneRail}, want: CannotTell, saying: "32-bit counters of mlx4_1:1"},
		{name: "reset counter", during: []step{oneRail, write(far, "counters/port_xmit_data", "5")}, want: CannotTell, saying: "reset"},
		{name: "virtual function", before: []step{write(far, "counters/port_xmit_data", "N/A (no PMA)")}, during: []step{oneRail},
			want: CannotTell, saying: "Nothing counts the bytes of mlx4_1:1"},
		{name: "another job on the port", inPause: neighbour, during: []step{both}, want: CannotTell, saying: "shares mlx4_1:1"},
		{name: "a faint neighbour", inPause: neighbour, during: []step{exchange(800*mebi, near, far)}, want: Followed},
		{name: "host not read", during: []step{both}, adjust: func(r *Run) { delete(r.After, 1) }, want: CannotTell, saying: "counters of n2 could not"},
		{name: "nothing read", adjust: func(r *Run) { r.Before, r.After = nil, nil }, want: CannotTell, saying: "counters of n[1-2] could not"},
		{name: "silent job", during: []step{exchange(20_000, near), overIP("eth0", 40_000, 40_000)}, want: CannotTell, saying: "too little"},
		{name: "small messages on one of a rank's ports", before: packets("0"), during: append(packets("4096"), oneRail), adjust: bothPortsEach,
			want: CannotTell, saying: "split only large"},
		{name: "large messages on one of a rank's ports", before: packets("0"), during: append(packets("2100"), oneRail), adjust: bothPortsEach, want: IdleRail},
		{name: "failed job", during: []step{oneRail}, adjust: func(r *Run) { r.Status = 3 }, want: CannotTell, saying: "job failed"},
		{name: "files written by TCP", during: []step{overIP("eth0", 900*mebi, mebi)}, want: CannotTell, saying: "files or output"},
		{name: "files written by TCP beside a good job", during: []step{both, overIP("eth0", 900*mebi, mebi)}, want: Followed},
		{name: "files written by RDMA beside a good job", during: []step{both, func(h fakeHost, _ int) { h.rdma(spare, 900*mebi, mebi) }}, want: Followed},
		{name: "files written through a planned port", during: []step{func(h fakeHost, _ int) { h.rdma(near, 900*mebi, mebi) }},
			want: CannotTell, saying: "do not add up"},
		{name: "TCP, and files through the planned ports, beside a port without counters", want: CannotTell, saying: "do not add up",
			before: []step{write(spare, "counters/port_xmit_data", "N/A")}, during: []step{tcp, filesThroughBoth}},
		{name: "TCP, and a trickle through the planned ports", during: []step{tcp, exchange(200_000, near, far)}, want: CannotTell, saying: "more by TCP"},
		{name: "output sent to the launcher", during: []step{func(h fakeHost, i int) { h.ip("eth0", i*8*mebi, (1-i)*8*mebi) }},
			adjust: func(r *Run) { r.LaunchHost = "n1" }, want: CannotTell, saying: "files or output"},
		{name: "an interface that counts RDMA", want: IdleRail,
			before: []step{func(h fakeHost, _ int) { h.tcpSegments(100) }}, during: []step{oneRail, tcp, func(h fakeHost, _ int) { h.tcpSegments(102) }}},
		{name: "a bond over that interface", want: CannotTell, saying: "too little", during: []step{overIP("bond0", 8*mebi, 8*mebi)},
			before: []step{func(h fakeHost, _ int) {
				h.addInterface("bond0", "1")
				h.Link("sys/class/net/bond0/lower_eth0", "sys/class/net/eth0")
			}}},

		{name: "as is, one rail", during: []step{oneRail}, adjust: asIs, want: IdleRail, saying: "left mlx4_1:1 idle"},
		{name: "as is, other ports but as many", during: []step{exchange(8*mebi, spare, far)}, adjust: asIs, want: Followed},
		{name: "as is, as many ports but on one card", during: []step{exchange(8*mebi, near, spare)}, adjust: asIs, want: IdleRail},
		{name: "as is, one rail and files through another", adjust: asIs, want: IdleRail,
			during: []step{oneRail, func(h fakeHost, _ int) { h.rdma("mlx4_1:2", 900*mebi, mebi) }}},
		{name: "as is, only files", during: []step{filesThroughBoth}, adjust: asIs, want: CannotTell, saying: "do not add up"},
		{name: "as is, no plan", during: []step{oneRail}, adjust: func(r *Run) { r.AsIs, r.Plan = true, nil }, want: CannotTell, saying: "Without a plan"},
		{name: "as is, nothing read", adjust: func(r *Run) { *r = Run{AsIs: true} }, want: CannotTell, saying: "counters of the hosts could not"},
		{name: "a script may have used other hosts", hosts: 1, adjust: func(r *Run) { r.AsIs, r.Plan, r.Partial = true, nil, true }, want: CannotTell},
	} {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			result := s.judge(t)
			var text bytes.Buffer
			testenv.Must(t, result.Print(&text))
			if result.Verdict() != s.want || !strings.Contains(result.Findings[0].Detail, s.saying) {
				t.Errorf("want %s saying %q, got\n%s", s.want, s.saying, &text)
			}
		})
	}
}

func TestReport(t *testing.T) {
	result := scenario{during: []step{
		exchange(6*mebi, near), overIP("eth0", 2*mebi, 2*mebi), write(near, "counters/symbol_error", "9"), write(spare, "counters/port_rcv_data", "N/A"),
	}}.judge(t)
	var text bytes.Buffer
	testenv.Must(t, result.Print(&text))
	const table = `HOST PORT RANKS PLANNED OBSERVED SENT RECEIVED USE
		n1 mlx4_0:1 1 50% 75% 6 MiB 6 MiB busy, symbol_error +2
		n1 mlx4_0:2 0 0% - - - no counters
		n1 mlx4_1:1 1 50% 0% 0 bytes 0 bytes idle
		n1 mlx4_1:2 0 0% 0% 0 bytes 0 bytes idle
		n1 eth0 - - 25% 2 MiB 2 MiB TCP`
	if !strings.HasPrefix(strings.Join(strings.Fields(text.String()), " "), strings.Join(strings.Fields(table), " ")) {
		t.Errorf("got\n%s", &text)
	}

	text.Reset()
	testenv.Must(t, result.JSON(&text))
	var got struct {
		Verdict  Verdict
		Followed *bool
		Hosts    []struct{ Ports, Interfaces []map[string]any }
	}
	testenv.Must(t, json.Unmarshal(text.Bytes(), &got))
	var want []map[string]any
	testenv.Must(t, json.Unmarshal([]byte(`[
		{"name": "mlx4_0:1", "planned_ranks": 1, "planned_share": 0.5, "use": "busy", "sent_bytes": 6291456, "received_bytes": 6291456, "doubt": "", "errors": {"symbol_error": 2}},
		{"name": "mlx4_0:2", "planned_ranks": 0, "planned_share": 0, "use": "unknown", "sent_bytes": null, "received_bytes": null, "doubt": "no-counters", "errors": {}},
		{"name": "eth0", "ipoib": false, "sent_bytes": 2097152, "received_bytes": 2097152, "doubt": ""}]`), &want))
	if diff := gocmp.Diff(want, append(got.Hosts[1].Ports[:2], got.Hosts[1].Interfaces[0])); diff != "" || got.Verdict != TCP || got.Followed == nil || *got.Followed {
		t.Errorf("%s\n%s", diff, &text)
	}
}

func TestManyHostsFoldIntoAFewRows(t *testing.T) {
	const hosts = 2000
	run := scenario{during: []step{exchange(8*mebi, near, far)}}.judge(t).run
	run.Plan.Hosts = run.Plan.Hosts[:1]
	for rank := 1; rank < hosts; rank++ {
		host := run.Plan.Hosts[0]
		host.Host = fmt.Sprint("n", rank+1)
		run.Plan.Hosts, run.Before[rank], run.After[rank] = append(run.Plan.Hosts, host), run.Before[0], run.After[0]
	}
	var text bytes.Buffer
	testenv.Must(t, Judge(run).Print(&text))
	lines := strings.Split(text.String(), "\n")
	if len(lines) > 10 || len(lines[1]) > report.Width || strings.Join(strings.Fields(lines[1]), " ") != "n[1-2000] mlx4_0:1 1 50% 50% 15.6 GiB 15.6 GiB busy" {
		t.Errorf("got\n%.2000s", &text)
	}
}
