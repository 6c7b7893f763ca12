package ibdiag_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/internal/discover/ibdiag"
	"github.com/railyard-hpc/railyard/internal/discover/ibdiag/ibdiagtest"
	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/placement/fault"
)

func smallNet() *ibdiagtest.Net {
	var net ibdiagtest.Net
	net.Plug(`n1 mlx5_0 "rack #3" (it's [new])`, "MF0;leaf1:MQM9701/U1", "4xNDR")
	net.Plug("n2.example.org HCA-2", `leaf "2"`, "2xHDR")
	net.Trunk("MF0;leaf1:MQM9701/U1", `leaf "2"`, "4xFDR10")
	return &net
}

func describe(cables []ibdiag.Cable) string {
	var lines []string
	for _, c := range cables {
		host, device := c.Ends[0].Adapter()
		lines = append(lines, fmt.Sprint(c.Ends[0].GUID, " ", host, " ", device, " -> ", c.Ends[1].SwitchName(), "/", c.Ends[1].Port, " ", c.Rate))
	}
	return strings.Join(lines, "\n")
}

const smallCables = `0002:c903:0000:0011 n1 mlx5_0 -> leaf1/1 400 Gb/s
0002:c903:0000:0020   -> leaf "2"/2 40 Gb/s
0002:c903:0000:0031 n2 HCA-2 -> leaf "2"/1 100 Gb/s`

func TestEveryFormGivesTheSameCables(t *testing.T) {
	dump, ports := smallNet().Dump(), smallNet().Ports()
	for name, text := range map[string]string{
		"default":          dump,
		"-p":               ports,
		"Windows":          "\ufeff" + strings.ReplaceAll(dump, "\n", "\r\n"),
		"CR alone":         strings.ReplaceAll(dump, "\n", "\r"),
		"with remarks":     strings.ReplaceAll(ports, ")\n", ") <- checked\n"),
		"pasted":           "[root@n1 ~]# ibnetdiscover\n" + strings.NewReplacer("\t", "    ", "\n", "\n  ").Replace(dump) + "[root@n1 ~]# ",
		"-g and -f":        "Chassis 1 (guid 0x5)\n" + strings.NewReplacer("[2]", "[2][ext 7]", "NDR", "NDR s=1 w=2 v=4").Replace(dump),
		"progress":         "DR path slid 0; dlid 0; 0,1 -> new Switch {00066a00e3006cb4} portnum 0 lid 0-0 \"\"\n" + ports,
		"warnings":         strings.ReplaceAll(dump, "\nCa", "\nibwarn: [7] mad_rpc: _do_madrpc failed; dport (DR path slid 0; dlid 0; 0,1,9)\nCa"),
		"both in one file": dump + ports,
	} {
		cables, err := ibdiag.Parse([]byte(text))
		if got := describe(cables); err != nil || got != smallCables {
			t.Errorf("%s: got %v and\n%s", name, err, got)
		}
	}
}

func TestACutDumpIsRefusedOrLosesNothing(t *testing.T) {
	var net ibdiagtest.Net
	net.Trunk("leaf1", "leaf2", "4xNDR")
	net.Plug("n1 mlx5_0", "leaf1", "4xNDR")
	net.Plug("n1 mlx5_1", "leaf2", "4xNDR")
	for _, text := range []string{net.Dump(), net.Ports()} {
		whole, err := ibdiag.Parse([]byte(text))
		testenv.Must(t, err)
		// The first cable alone is a whole fabric.
		for size := strings.Index(text, "n1 "); size < len(text); size++ {
			cables, err := ibdiag.Parse([]byte(text[:size]))
			if err == nil && !slices.Equal(cables, whole) || err != nil && !strings.HasPrefix(err.Error(), "line ") {
				t.Fatalf("cut after %q: got %v and\n%s", text[size-20:size], err, describe(cables))
			}
		}
	}
}

func TestOtherInputIsRefused(t *testing.T) {
	dump := smallNet().Dump()
	for text, want := range map[string]string{
		"":                                 "the dump is empty",
		"#\n# Topology file\n\n":           "the dump is empty",
		"CA 'mlx5_0'\n\tCA type: MT4129\n": `line 1: "CA 'mlx5_0'" is cut, or is not as ibnetdiscover prints it`,
		"\nCa\t: 0x0002c90300000010 ports 1 \"n1 mlx5_0\"\n":                "line 2: ",
		"CA: n1 mlx5_0:\n  0x0002c90300000011 5 1[  ] ==( 4X 106.25 Gbps\n": `line 1: no cable is listed from "CA: n1 mlx5_0:" on`,
		"ibwarn: [9] mad_rpc_open_port: can't open UMAD port\n":             "can't open UMAD port",
		dump + strings.ReplaceAll(dump, "0000020", "0000990"):               "has another cable in one of these ports",
	} {
		if _, err := ibdiag.Parse([]byte(text)); !errors.Is(err, fault.BadInput) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

func TestDescriptions(t *testing.T) {
	for description, want := range map[string]string{
		"n1 qib0": "n1 qib0", "n1 ibp12s0": "n1 ibp12s0", "n1 mlx5_ib3": "n1 mlx5_ib3", "n1": "n1 ", `"n1" mlx5_0`: "n1 mlx5_0",
		"n1 ibP2p1s0": "n1 ibP2p1s0", "n1 hca-1": "n1 hca-1", "n1 ib_north": "n1 ib_north", "n1 mlx5_0 rack3": "n1 mlx5_0",
		"localhost HCA-1": " HCA-1", "MT4129 ConnectX7   Mellanox Technologies": " ", "QLogic Infiniband HCA": " ", "": " ", "$(id) mlx5_0": " mlx5_0",
	} {
		if host, device := (ibdiag.End{Description: description}).Adapter(); host+" "+device != want {
			t.Errorf("%q: got %q and %q", description, host, device)
		}
	}
	for description, want := range map[string]string{
		"MF0;core1:CS7500/L05/U1": "core1/L05/U1", "Quantum Mellanox Technologies": "0x00000000000000ab", "ibedge01": "ibedge01",
	} {
		if got := (ibdiag.End{GUID: 0xab, Description: description}).SwitchName(); got != want {
			t.Errorf("%q: got %q", description, got)
		}
	}
}

func TestDumpsAreSortedIntoFabrics(t *testing.T) {
	net := smallNet()
	net.Plug("n1 mlx5_1", "another plane", "4xNDR")
	cables, err := ibdiag.Parse([]byte(net.Dump()))
	testenv.Must(t, err)
	got := ""
	for _, fabric := range ibdiag.Fabrics(ibdiag.Dump{Name: "a", Cables: cables}, ibdiag.Dump{Name: "again", Cables: cables}) {
		got += fmt.Sprint(fabric.Name, "=", len(fabric.Cables), " ")
	}
	if got != "a=3 a#2=1 " {
		t.Errorf("got %s", got)
	}
}
