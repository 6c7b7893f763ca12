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

// Plan draws each group of like hosts once, with its ranks joined to their ports and GPUs.
func Plan(w io.Writer, plan *placement.Plan, now time.Time) error {
	title := report.Headline(plan)
	c := newCanvas(title)
	if whole := report.WholeJob(plan); whole != "" {
		c.paragraph("", "Whole job: "+whole)
	}
	lines := []sample{{"", "on-socket"}, {"off", "off-socket"}, {"unsure", "locality unknown"}}
	if plan.Options.GPUsPerRank > 0 {
		lines = append(lines, sample{"togpu", "GPU"})
	}
	c.legend(lines...)
	for _, group := range report.HostGroups(plan) {
		if len(group.Hosts) == 0 {
			continue
		}
		if len(plan.Hosts) > 1 {
			c.y += lineHeight / 2
			c.paragraph("strong", clip(group.Title(), 3*lineLength))
		}
		if err := drawGroup(c, plan, group, now); err != nil {
			return err
		}
	}
	c.paragraph("faint", "Hover over a rank or a port for the reasons.")
	return c.writeTo(w, title)
}

// hostJob is one host's part of a plan.
type hostJob struct {
	layout *placement.Layout
	loads  []int
	boxes  []*rankBox
}

// rankBox is like ranks of one row, which share a box.
type rankBox struct {
	report.RankGroup
	// why explains the first of them.
	why *explain.Explanation
}

func drawGroup(c *canvas, plan *placement.Plan, group report.HostGroup, now time.Time) error {
	layout := group.Layout
	f := newFloor(layout.Node)
	f.job = &hostJob{layout: layout, loads: layout.Loads()}
	// The ranks are looked up on this host alone. Among all the hosts, a job of unlike ones would take quadratic time.
	drawnHost := *plan
	drawnHost.Hosts = group.Hosts[:1]
	for _, folded := range group.RankGroups() {
		rank, err := drawnHost.Rank(folded.Ranks[0])
		if err != nil {
			return err
		}
		box, r := &rankBox{RankGroup: folded}, f.rowFor(folded.CPUs)
		if box.why, err = explain.Seat(plan, rank, ""); err != nil {
			return err
		}
		r.ranks, f.job.boxes = append(r.ranks, box), append(f.job.boxes, box)
	}
	f.draw(c, now)
	if layout.Prediction.Limit != "" {
		c.paragraph("", "Predicted: "+report.Predicted(layout.Prediction))
		c.paragraph("", "Bottleneck: "+explain.Bottleneck(layout))
	}
	return nil
}

// drawRanks spreads a row's boxes over its height. In the order of their GPUs or ports, their links do not cross.
func (f *floor) drawRanks(c *canvas, r *row) {
	linkY := func(box *rankBox) int {
		switch seat := box.Seat; {
		case len(seat.GPUs) > 0:
			return f.gpuY[seat.GPUs[0]]
		case len(seat.Ports) > 0:
			return f.portY[seat.Ports[0]]
		}
		return 0
	}
	slices.SortStableFunc(r.ranks, func(a, b *rankBox) int { return linkY(a) - linkY(b) })
	for i, box := range r.ranks {
		y := r.top + pad/2 + (2*i+1)*(r.height()-pad)/(2*len(r.ranks))
		c.hover(box.reasons(), func() { f.drawBox(c, box, y) })
	}
}

func (f *floor) drawBox(c *canvas, s *rankBox, y int) {
	// The box has the colour of the link to its nearest port.
	box, detail := "unsure", "no port"
	for i, p := range s.Seat.Ports {
		class := ""
		if !f.ports[p].Card.LocalityKnown() {
			class = "unsure"
		} else if s.OffSocket[i] {
			class = "off"
		}
		if i == 0 {
			box, detail = class, "distance "+report.Distance(f.node, s.Seat.Distance())
		}
		c.link(class, rankX+rankWidth, y, cardX, f.portY[p], min(1.5+math.Log2(float64(len(s.Ranks)))/4, 3))
	}
	for _, g := range s.Seat.GPUs {
		c.link("togpu", rankX+rankWidth, y, cardX, f.gpuY[g], 1.5)
	}
	c.rect("rank "+box, rankX, y-rankHeight/2, rankWidth, rankHeight, 6)
	c.text("strong", rankX+10, y-7, clip(ranksLabel(s.Ranks), 28))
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

func (s *rankBox) reasons() []string {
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

// drawLoad draws the right half of the line of the live port at position p.
func (j *hostJob) drawLoad(c *canvas, p, y int) {
	if j.loads[p] == 0 {
		c.text("faint end", cardRight, y, report.Idle(j.layout, p))
		return
	}
	const x, width = cardX + 142, 56
	c.rect("track", x, y-4, width, 8, 2)
	c.rect("load", x, y-4, max(2, width*j.loads[p]/slices.Max(j.loads)), 8, 2)
	c.text("end", cardRight, y, phrase.Count(j.loads[p], "rank"))
}

// users names the ranks whose seats match, and returns the first one's box. If there are none, it returns "" and the host's first box.
func (j *hostJob) users(match func(*placement.Seat) bool) (label string, first *rankBox) {
	var ranks []int
	for _, box := range j.boxes {
		if match(box.Seat) {
			ranks, first = append(ranks, box.Ranks...), cmp.Or(first, box)
		}
	}
	if first == nil {
		return "", j.boxes[0]
	}
	return ranksLabel(ranks), first
}

// explainPort names the port's ranks, and gives the reason of the first or, if it has none, of the host's first rank.
func (j *hostJob) explainPort(p int, name string) []string {
	users, first := j.users(func(seat *placement.Seat) bool { return slices.Contains(seat.Ports, p) })
	lines := []string{"", "Used by " + cmp.Or(users, "no rank") + "."}
	for _, port := range first.why.Ports {
		if port.Name == name {
			lines = append(lines, strings.TrimSpace(fmt.Sprintf("For rank %d (%s): %s %s", first.Ranks[0], port.Reason, port.Detail, port.Fix)))
		}
	}
	return lines
}
