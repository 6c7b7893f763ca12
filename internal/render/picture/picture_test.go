package picture_test

import (
	"encoding/xml"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/internal/render/picture"
	"github.com/railyard-hpc/railyard/internal/testenv/machines"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/mapping"
	"github.com/railyard-hpc/railyard/placement/topology"
)

type element struct {
	XMLName  xml.Name
	Class    string    `xml:"class,attr"`
	Text     string    `xml:",chardata"`
	Children []element `xml:",any"`
}

func (e element) count(matches func(element) bool) int {
	total := 0
	if matches(e) {
		total++
	}
	for _, child := range e.Children {
		total += child.count(matches)
	}
	return total
}

func (e element) saying(tag, text string) int {
	return e.count(func(e element) bool { return e.XMLName.Local == tag && strings.Contains(e.Text, text) })
}

func (e element) of(class string) int {
	return e.count(func(e element) bool { return strings.TrimSpace(e.Class) == class })
}

func parse(t *testing.T, svg *strings.Builder, err error) element {
	t.Helper()
	var root element
	if err == nil {
		err = xml.Unmarshal([]byte(svg.String()), &root)
	}
	if err != nil {
		t.Fatal(err)
	}
	return root
}

func drawPlan(t *testing.T, nodes ...*topology.Node) element {
	t.Helper()
	job := placement.Job{
		Mapping: mapping.Spec{MapBy: mapping.MapBy{Object: mapping.Socket, PerObject: 1}},
		Options: placement.Options{Policy: placement.Local, PortsPerRank: 1},
	}
	for i := range nodes {
		job.Hosts = append(job.Hosts, mapping.Host{Name: fmt.Sprint("n", i+1)})
	}
	plan, err := placement.Solve(t.Context(), job, nodes)
	var svg strings.Builder
	if err == nil {
		err = picture.Plan(&svg, plan, time.Now())
	}
	return parse(t, &svg, err)
}

func threeSockets() *topology.Node {
	node := machines.New(3, 1, 2)
	machines.AddCard(node, 0, 2, machines.Gen3x8)
	machines.AddCard(node, 1, 2, machines.Gen3x8)
	return node
}

func TestAThousandHostsAreDrawnOncePerKind(t *testing.T) {
	broken := threeSockets()
	broken.Ports()[0].State = topology.Down
	svg := drawPlan(t, append(slices.Repeat([]*topology.Node{threeSockets()}, 999), broken)...)
	for class, want := range map[string]int{"socket": 6, "rank": 4, "rank off": 2, "wash": 1} {
		if got := svg.of(class); got != want {
			t.Errorf("%d of class %q, want %d", got, class, want)
		}
	}
	if svg.saying("text", "n[1-999]") != 1 || svg.saying("text", "rank 2999") != 1 {
		t.Error("the kinds are not named by their hosts and ranks")
	}
}

func TestUnlikeHostsLeadWithTheSlowest(t *testing.T) {
	slow := threeSockets()
	slow.Cards[0].Link, slow.Cards[1].Link = machines.Gen3x4, machines.Gen3x4
	if svg := drawPlan(t, threeSockets(), slow, threeSockets()); svg.saying("text", "held back by n2:") != 1 {
		t.Error("the picture does not name the slowest host")
	}
}

func TestRanksAreJoinedToTheirGPUsBehindSwitches(t *testing.T) {
	node := threeSockets()
	path := []string{"pci0000:00", "0000:00:01.0", "0000:00:02.0", "0000:00:03.0"}
	node.Cards[0].Bridges = path
	for g, at := range []topology.Attachment{{PCI: "0000:40:00.0", NUMA: []int{0}, Bridges: path}, {PCI: "0000:80:00.0", NUMA: []int{1}}} {
		node.GPUs = append(node.GPUs, topology.GPU{Attachment: at, Vendor: topology.NVIDIA, Index: g})
	}
	job := placement.Job{Hosts: []mapping.Host{{Name: "n1"}}, Options: placement.Options{GPUsPerRank: 1}}
	plan, err := placement.Solve(t.Context(), job, []*topology.Node{node})
	var text strings.Builder
	if err == nil {
		err = picture.Plan(&text, plan, time.Now())
	}
	// The legend has the third link.
	if svg := parse(t, &text, err); svg.of("switch") != 1 || svg.of("link togpu") != 3 {
		t.Errorf("%d switches and %d links to GPUs; want 1 and 3", svg.of("switch"), svg.of("link togpu"))
	} else if got := svg.saying("text", "rank 1"); got != 2 {
		t.Errorf("rank 1 is named %d times, want on its box and on its GPU", got)
	}
}

func TestRanksAndPortsExplainThemselves(t *testing.T) {
	svg := drawPlan(t, threeSockets())
	if svg.saying("title", "mlx5_1:1 (too-far)") != 1 || svg.saying("title", "Used by rank ") != 3 || svg.saying("title", "Used by no rank") != 1 {
		t.Error("the hover texts lack the reasons")
	}
}

func TestEachKindIsExplainedWithinTheWholeJob(t *testing.T) {
	onePlane, twoPlanes := threeSockets(), threeSockets()
	for p, port := range twoPlanes.Ports() {
		port.Fabric.Name, onePlane.Ports()[p].Fabric.Name = []string{"a", "b"}[p%2], "a"
	}
	svg := drawPlan(t, onePlane, twoPlanes)
	if svg.saying("title", "Rank 3 on n2") != 1 || svg.saying("title", "Some host of the job has no usable port on it") == 0 {
		t.Error("the second host's reasons leave out the first host")
	}
}

func TestACardOfUnknownLocalityIsOnNoSocket(t *testing.T) {
	node := threeSockets()
	node.Cards[0].NUMA = nil
	if svg := drawPlan(t, node); svg.of("nowhere") != 1 || svg.of("rank unsure") == 0 {
		t.Error("the card is drawn as if its place were known")
	}
}

func TestUsersTextStaysText(t *testing.T) {
	const hostile = `</title><script>alert("x")</script>&]]>`
	node := threeSockets()
	node.Ports()[0].Drain = &topology.Drain{Reason: hostile + "\x00\ufffe"}
	var shown strings.Builder
	err := picture.Node(&shown, hostile, node, time.Now())
	for _, svg := range []element{parse(t, &shown, err), drawPlan(t, node)} {
		if svg.saying("script", "") != 0 || svg.saying("title", hostile) == 0 {
			t.Error("the reason is not quoted as text")
		}
	}
}

func TestANodeIsJoinedToItsLiveLocalPorts(t *testing.T) {
	node := threeSockets()
	node.Ports()[0].State = topology.Down
	var text strings.Builder
	svg := parse(t, &text, picture.Node(&text, "n1", node, time.Now()))
	// The legend has the fourth link.
	if got := svg.of("link"); got != 4 {
		t.Errorf("%d links, want 4", got)
	}
	if svg.saying("text", "nearest live port at distance") != 3 || svg.saying("text", "mlx5_0, mlx5_1") != 1 {
		t.Error("the NUMA nodes do not name their nearest devices")
	}
}

func TestSocketsAreDrawnInTheirOwnOrder(t *testing.T) {
	node := threeSockets()
	node.Sockets[0], node.Sockets[1] = node.Sockets[1], node.Sockets[0]
	node.NUMA[0].Sockets, node.NUMA[1].Sockets = []int{1}, []int{0}
	var text strings.Builder
	parse(t, &text, picture.Node(&text, "n1", node, time.Now()))
	if svg := text.String(); strings.Index(svg, "Socket 0") > strings.Index(svg, "Socket 1") {
		t.Error("socket 1 is drawn above socket 0")
	}
}
