package picture

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/internal/text/phrase"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/explain"
)

// Plan draws each kind of host of a plan once, with its ranks joined to their ports and GPUs.
func Plan(w io.Writer, plan *placement.Plan, now time.Time) error {
	title := report.Headline(plan)
	c := newCanvas(title)
	if whole := report.WholeJob(plan); whole != "" {
		c.paragraph("", "Whole job: "+whole)
	}
	key := newLegend(c)
	key.line("", "on-socket")
	key.line("off", "off-socket")
	key.line("unsure", "locality unknown")
	if plan.Options.GPUsPerRank > 0 {
		key.line("togpu", "GPU")
	}
	key.lights()
	explainer := explain.NewExplainer(plan)
	for _, group := range report.HostGroups(plan) {
		if len(group.Hosts) == 0 {
			continue
		}
		if len(plan.Hosts) > 1 {
			c.y += lineHeight / 2
			c.paragraph("strong", clip(group.Title(), 3*lineLength))
		}
		if err := drawGroup(c, plan, explainer, group, now); err != nil {
			return err
		}
	}
	c.paragraph("faint", "Hover over a rank or a port for the reasons.")
	return c.writeTo(w, title)
}

// planOverlay is one kind of host with its ranks.
type planOverlay struct {
	layout *placement.Layout
	loads  []int
	boxes  []rankBox
}

// rankBox is like ranks of one row, which share a box.
type rankBox struct {
	report.RankGroup
	row *row
	// why explains the first of them.
	why *explain.Explanation
}

func drawGroup(c *canvas, plan *placement.Plan, explainer explain.Explainer, group report.HostGroup, now time.Time) error {
	layout := group.Layout
	f := newFloor(layout.Node)
	over := &planOverlay{layout: layout, loads: layout.Loads()}
	// Finding each rank among all the hosts would take time in the square of a job of unlike ones.
	drawnHost := *plan
	drawnHost.Hosts = group.Hosts[:1]
	for _, folded := range group.RankGroups() {
		rank, err := drawnHost.Rank(folded.Ranks[0])
		if err != nil {
			return err
		}
		why, err := explainer.Rank(rank, "")
		if err != nil {
			return err
		}
		s := rankBox{RankGroup: folded, row: f.rowFor(folded.CPUs), why: why}
		s.row.ranks++
		over.boxes = append(over.boxes, s)
	}
	f.draw(c, over, now)

	// In the order of their GPUs or ports, the links of a row do not cross.
	linkY := func(s rankBox) int {
		switch {
		case len(s.Seat.GPUs) > 0:
			return f.gpuY[s.Seat.GPUs[0]]
		case len(s.Seat.Ports) > 0:
			return f.portY[s.Seat.Ports[0]]
		}
		return 0
	}
	drawn := map[*row]int{}
	for _, s := range slices.SortedStableFunc(slices.Values(over.boxes), func(a, b rankBox) int { return cmp.Compare(linkY(a), linkY(b)) }) {
		y := s.row.y + pad/2 + (2*drawn[s.row]+1)*(s.row.height-pad)/(2*s.row.ranks)
		drawn[s.row]++
		c.hover(s.reasons(), func() { over.drawRanks(c, f, s, y) })
	}
	if layout.Prediction.Limit != "" {
		c.paragraph("", "Predicted: "+report.Predicted(layout.Prediction))
		c.paragraph("", "Bottleneck: "+explain.Bottleneck(layout))
	}
	noteEstimates(c, layout.Node)
	return nil
}

func (o *planOverlay) drawRanks(c *canvas, f *floor, s rankBox, y int) {
	node := o.layout.Node
	ports := node.Ports()
	box := "unsure"
	for i, p := range s.Seat.Ports {
		class := ""
		if !ports[p].Card.LocalityKnown() {
			class = "unsure"
		} else if s.OffSocket[i] {
			class = "off"
		}
		if i == 0 {
			box = class
		}
		c.link(class, rankX+rankWidth, y, cardX, f.portY[p], min(1.5+math.Log2(float64(len(s.Ranks)))/4, 3))
	}
	for _, g := range s.Seat.GPUs {
		c.link("togpu", rankX+rankWidth, y, cardX, f.gpuY[g], 1.5)
	}
	c.rect("rank "+box, rankX, y-rankHeight/2, rankWidth, rankHeight, 6)
	c.text("strong", rankX+10, y-7, clip(ranksLabel(s.Ranks), 28))

	detail := "no port"
	if len(s.Seat.Ports) > 0 {
		detail = "distance " + report.Distance(node, s.Seat.Distance())
	}
	c.text("faint end", rankX+rankWidth-8, y+9, detail)
	cpus := "unbound"
	if s.Seat.Bound {
		cpus = phrase.Numbered("CPU", s.CPUs.Slice())
	}
	c.text("faint", rankX+10, y+9, clip(cpus, 33-len(detail)))
}

func ranksLabel(ranks []int) string {
	if len(ranks) == 1 {
		return "rank " + strconv.Itoa(ranks[0])
	}
	return phrase.Count(len(ranks), "rank") + ": " + phrase.Ranges(ranks)
}

func (s rankBox) reasons() []string {
	var lines []string
	if len(s.Ranks) > 1 {
		lines = append(lines, fmt.Sprintf("%s, on CPUs %v. The first stands for all.", ranksLabel(s.Ranks), s.CPUs))
	}
	lines = append(lines, s.why.Summary)
	for _, port := range s.why.Ports {
		lines = append(lines, "", port.Name+" ("+string(port.Reason)+"): "+port.Detail)
	}
	return lines
}

func (o *planOverlay) portStatus(c *canvas, p, y int) {
	if o.loads[p] == 0 {
		c.text("faint end", statusRight, y, report.Idle(o.layout, p))
		return
	}
	const width = 56
	c.rect("track", statusX, y-4, width, 8, 2)
	c.rect("load", statusX, y-4, max(2, width*o.loads[p]/slices.Max(o.loads)), 8, 2)
	c.text("end", statusRight, y, phrase.Count(o.loads[p], "rank"))
}

func (o *planOverlay) excludes(p int) bool {
	return o.layout.Unusable[p].Reason() == placement.Excluded
}

// portHover names the port's ranks, and gives the reason of the first or, if it has none, of the host's first rank.
func (o *planOverlay) portHover(p int) []string {
	users, witness := o.users(func(seat *placement.Seat) []int { return seat.Ports }, p)
	lines := []string{"", "Used by no rank."}
	if len(users) > 0 {
		lines[1] = "Used by " + ranksLabel(users) + "."
	}
	name := o.layout.Node.Ports()[p].Name()
	for _, port := range witness.why.Ports {
		if port.Name == name {
			lines = append(lines, strings.TrimSpace(fmt.Sprintf("For rank %d (%s): %s %s", witness.Ranks[0], port.Reason, port.Detail, port.Fix)))
		}
	}
	return lines
}

func (o *planOverlay) gpuStatus(gpu int) string {
	if users, _ := o.users(func(seat *placement.Seat) []int { return seat.GPUs }, gpu); len(users) > 0 {
		return ranksLabel(users)
	}
	return ""
}

// users returns the ranks whose list holds a position, and the box of the first; or none, and the first box.
func (o *planOverlay) users(list func(*placement.Seat) []int, position int) (ranks []int, first rankBox) {
	first = o.boxes[0]
	for _, s := range slices.Backward(o.boxes) {
		if slices.Contains(list(s.Seat), position) {
			ranks, first = append(ranks, s.Ranks...), s
		}
	}
	return ranks, first
}
