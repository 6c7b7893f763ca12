package hwloc

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/text/encoding/unicode"

	"github.com/railyard-hpc/railyard/internal/testenv"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

func layout(node *topology.Node) string {
	return fmt.Sprintf("sockets %v cores %v l3 %v allowed %v numa %v", node.Sockets, node.Cores, node.L3Caches, node.Allowed, node.NUMA)
}

func TestCPUsAndMemory(t *testing.T) {
	core := func(cpus int) string { return object("Core", fmt.Sprintf(`cpuset="%#x"`, cpus)) }
	pu := func(cpu int) string { return object("PU", fmt.Sprintf(`cpuset="%#x"`, 1<<cpu)) }
	for _, test := range []struct{ name, xml, want string }{
		{"format 1 with Socket, Cache and no NUMA node",
			export("", object("Machine", `cpuset="0xf"`,
				object("Socket", `cpuset="0x5"`, object("Cache", `cpuset="0x5" depth="3"`, object("Cache", `cpuset="0x1" depth="2"`, core(1)), core(4))),
				object("Socket", `cpuset="0xa"`, core(2), core(8)))),
			"sockets [0,2 1,3] cores [0 2 1 3] l3 [0,2] allowed 0-3 numa [{0 0-3 [0 1]}]"},
		{"without cores each PU is one", export("2.0", object("Machine", sets(7, 1), numa(0, 7), pu(2), pu(0), pu(1))),
			"sockets [0-2] cores [2 0 1] l3 [] allowed 0-2 numa [{0 0-2 [0]}]"},
		{"without PUs or packages", export("2.0", object("Machine", sets(0xf, 3), object("Group", sets(5, 1), numa(0, 5)), object("Group", sets(0xa, 2), numa(1, 0xa)))),
			"sockets [0,2 1,3] cores [0 2 1 3] l3 [] allowed 0-3 numa [{0 0,2 [0]} {1 1,3 [1]}]"},
		{"threads, and a cgroup", export("2.0", object("Machine", sets(0xf, 1)+` allowed_cpuset="0x5"`, numa(0, 0xf), object("Core", `cpuset="0x5"`, pu(0), pu(2)), core(0xa))),
			"sockets [0-3] cores [0,2 1,3] l3 [] allowed 0,2 numa [{0 0-3 [0]}]"},
		{"GPU memory past bit 64", export("", object("Machine", `cpuset="0x1" allowed_cpuset="0xf...f"`, numa(8, 1, object("Package", sets(1, 0x100))),
			object("NUMANode", `cpuset="0x0" nodeset="0x10000000,,,,,,,0x0"`))),
			"sockets [0] cores [0] l3 [] allowed 0 numa [{8 0 [0]} {252  []}]"},
		{"a job's export keeps the empty socket", export("2.0", object("Machine", sets(1, 3), object("Package", sets(1, 1), numa(0, 1)), object("Package", sets(0, 2), numa(1, 0)))),
			"sockets [0 ] cores [0] l3 [] allowed 0 numa [{0 0 [0]} {1  [1]}]"},
		{"HBM repeats CPUs, and an expander is on no socket", export("2.0", object("Machine", sets(3, 0xf), numa(3, 3),
			object("Package", sets(1, 0xd), numa(0, 1), numa(2, 1)), object("Package", sets(2, 0xa), numa(1, 2)))),
			"sockets [0 1] cores [0 1] l3 [] allowed 0-1 numa [{0 0 [0]} {1 1 [1]} {2 0 [0]} {3 0-1 []}]"},
		{"CPUs whose NUMA node is hidden", export("2.0", object("Machine", sets(3, 2), object("Package", sets(1, 0)), object("Package", sets(2, 2), numa(1, 2)))),
			"sockets [0 1] cores [0 1] l3 [] allowed 1 numa [{1 1 [1]}]"},
	} {
		if got := layout(mustParse(t, test.xml).Node); got != test.want {
			t.Errorf("%s:\n got %s\nwant %s", test.name, got, test.want)
		}
	}
}

func TestDistances(t *testing.T) {
	modern := func(matrices ...string) string { return export("2.0", twoSockets("", ""), strings.Join(matrices, "")) }
	old := func(matrix string) string {
		return export("", object("Machine", sets(3, 3), matrix, numa(1, 2), numa(0, 1)))
	}
	for _, test := range []struct{ name, xml, want string }{
		{"split, asymmetric and out of order", modern(matrix(5, "1 0", "10 17 18", "10")), "[[10 18] [17 10]]"},
		{"beside a bandwidth matrix", modern(matrix(9, "0 1", "900 1 1 900"), matrix(5, "0 1", "10 21 21 10")), "[[10 21] [21 10]]"},
		{"the firmware's wins over a user's", modern(matrix(6, "0 1", "80 130 130 80"), matrix(5, "0 1", "10 21 21 10")), "[[10 21] [21 10]]"},
		{"with a node that the file hides", modern(matrix(5, "0 5 1", "10 1 21 1 10 1 22 1 10")), "[[10 21] [22 10]]"},
		{"format 1 rounds, in file order", old(oldMatrix(2, "10.000000", "1.000000 1.299999 2.100000 1.000000")), "[[10 21] [13 10]]"},
		{"format 1 with base 1", old(oldMatrix(2, "1.0", "10 21 21 10")), "[[10 21] [21 10]]"},
		{"format 1 with decimal commas", old(oldMatrix(2, "10,0", "1,0 2,1 2,1 1,0")), "[[10 21] [21 10]]"},
		{"none", modern(), "[]"},
		{"zeros", modern(matrix(5, "0 1", "10 0 0 10")), "[]"},
		{"too few cells", modern(matrix(5, "0 1", "10 21 21")), "[]"},
		{"too many cells", modern(matrix(5, "0 1", "10 21 21 10 10 10")), "[]"},
		{"other nodes", modern(matrix(5, "0 7", "10 21 21 10")), "[]"},
		{"words", modern(matrix(5, "0 1", "10 far -3 10")), "[]"},
		{"format 1 with base 0", old(oldMatrix(2, "0", "1 2 2 1")), "[]"},
		{"format 1 with NaN", old(oldMatrix(2, "10", "1 NaN 1e99 1")), "[]"},
	} {
		if got := fmt.Sprint(mustParse(t, test.xml).Node.Latency); got != test.want {
			t.Errorf("%s: got %s, want %s", test.name, got, test.want)
		}
	}
}

func TestBadInput(t *testing.T) {
	good := export("2.0", twoSockets(inSlot(hca("01:00.0", "mlx5_0")), ""))
	for _, test := range []struct {
		name, xml string
		kind      fault.Kind
		want      string
	}{
		{"empty", "", fault.BadInput, "is empty"},
		{"blank", "\ufeff \r\n", fault.BadInput, "is empty"},
		{"text output", "Machine (24GB total)\n  Package L#0\n", fault.BadInput, "lstopo's text output"},
		{"JSON", `{"numa": []}`, fault.BadInput, "not XML"},
		{"quoted text before the root", "<![CDATA[x]]><topology/>", fault.BadInput, "not XML"},
		{"gzip", "\x1f\x8b\x08", fault.BadInput, "unpack it"},
		{"other XML", `<svg><g/></svg>`, fault.BadInput, `root is "svg"`},
		{"another program's topology", `<topology><switch/></topology>`, fault.BadInput, "holds no machine"},
		{"a diff", `<topologydiff><diff type="0"/></topologydiff>`, fault.BadInput, "hwloc-patch"},
		{"a later format", strings.Replace(good, `"2.0"`, `"4.0"`, 1), fault.BadInput, `format "4.0"`},
		{"two exports", good + good, fault.BadInput, "goes on after"},
		{"crossed tags", strings.Replace(good, "</object>", "</info>", 1), fault.BadInput, "line 7"},
		{"a comment that seems to end", strings.Replace(good, "</object>", "<!---></object>-->", 1), fault.BadInput, "a comment starts"},
		{"a bad bitmap", strings.Replace(good, `"0xc"`, `"0xz"`, 1), fault.BadInput, "not a mask"},
		{"an unquoted value", strings.Replace(good, `cpuset="0xc"`, `cpuset=0xc`, 1), fault.BadInput, "no quoted value"},
		{"a name for the shell", strings.Replace(good, "mlx5_0", "a;reboot", 1), fault.BadInput, "not safe"},
		{"one name twice", export("2.0", twoSockets(inSlot(hca("01:00.0", "a"), hca("01:00.1", "a")), "")), fault.BadInput, "two ports are named a:1"},
		{"too deep", "<topology>" + strings.Repeat("<a>", 1e5), fault.TooLarge, "nested deeper"},
		{"a huge CPU number", strings.Replace(good, `"0xf"`, `"0x1`+strings.Repeat(",", 600)+`"`, 1), fault.TooLarge, "16383"},
		{"two billion nodes", export("2.0", twoSockets("", ""), strings.Replace(matrix(5, "0", "10"), `nbobjs="1"`, `nbobjs="2000000000"`, 1)), fault.TooLarge, "limit of 1024"},
		{"two billion nodes in format 1", export("", object("Machine", sets(1, 1), oldMatrix(2e9, "10", "1"))), fault.TooLarge, "limit of 1024"},
		{"too many devices", export("2.0", twoSockets(strings.Repeat(verbs("a"), 5000), "")), fault.TooLarge, "limit of 4096"},
	} {
		if _, err := Parse([]byte(test.xml)); !errors.Is(err, test.kind) || !strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: got %v, want one line of kind %q with %q", test.name, err, test.kind, test.want)
		}
	}
	for end := 1; end < len(good)-1; end++ {
		if _, err := Parse([]byte(good[:end])); err == nil || !strings.Contains(err.Error(), "cut short") {
			t.Fatalf("cut after %q: got %v", good[:end], err)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean := string(readFile(t, testenv.Example("four-socket-dual-rail.xml")))
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	want := mustParse(t, clean)
	for name, xml := range map[string]string{
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"byte-order mark":  "\ufeff" + clean,
		"UTF-16":           utf16,
		"one line":         strings.ReplaceAll(clean, "\n", ""),
		"blank lines":      "\n\n" + strings.ReplaceAll(clean, "\n", " \n\t\n"),
		"single quotes":    strings.ReplaceAll(clean, `"`, `'`),
		"spread tags":      strings.NewReplacer(`" `, "\"\n\t", `="`, ` = "`, "</object>", "</object >").Replace(clean),
		"comments":         strings.ReplaceAll(clean, "\n", "<!-- é <object type='Core'> -->\n"),
		"references":       strings.ReplaceAll(clean, "mlx4_", "mlx4&#x5f;"),
		"awkward values":   strings.ReplaceAll(clean, "</object>", "<info name='a/>b' value='Latin-1 \xe9 &amp; \"'/></object>"),
		"unknown elements": strings.Replace(clean, "</topology>", `<memattr><object type="Core" cpuset="0x1"/></memattr></topology>`, 1),
		"a final NUL":      clean + "\x00",
	} {
		if diff := cmp.Diff(want, mustParse(t, xml), cmpopts.EquateComparable(topology.Fabric{})); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestHostname(t *testing.T) {
	for want, xml := range map[string]string{
		"n1.site": export("2.0", twoSockets("", info("HostName", "n1.site"))),
		"n3":      export("3.0", twoSockets("", ""), info("HostName", "n3")),
		"":        export("2.0", twoSockets("", info("HostName", "(none)"))),
	} {
		if got := mustParse(t, xml).Hostname; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestLstoposExportsInBothFormats(t *testing.T) {
	lstopo := testenv.Program(t, "lstopo-no-graphics", "hwloc-nox")
	for synthetic, want := range map[string]string{
		"pack:2 [numa] l3:1 core:2 pu:2(indexes=0,4,1,5,2,6,3,7)": "sockets [0-1,4-5 2-3,6-7] cores [0,4 1,5 2,6 3,7] l3 [0-1,4-5 2-3,6-7] allowed 0-7 numa [{0 0-1,4-5 [0]} {1 2-3,6-7 [1]}]",
		"pack:1 numa:2 core:2 pu:1":                               "sockets [0-3] cores [0 1 2 3] l3 [] allowed 0-3 numa [{0 0-1 [0]} {1 2-3 [0]}]",
		"numa:1 pack:2 pu:2":                                      "sockets [0-1 2-3] cores [0 1 2 3] l3 [] allowed 0-3 numa [{0 0-3 [0 1]}]",
	} {
		for _, flags := range []string{"0", "1"} {
			xml, err := exec.Command(lstopo, "--input", synthetic, "--export-xml-flags", flags, "--of", "xml").Output()
			if err != nil {
				t.Fatal(err)
			}
			if node := mustParse(t, xml).Node; layout(node) != want || !node.IOUnknown {
				t.Errorf("%s, flags %s: IOUnknown is %v\n got %s\nwant %s", synthetic, flags, node.IOUnknown, layout(node), want)
			}
		}
	}
}
