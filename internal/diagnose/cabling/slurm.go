package cabling

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/internal/discover/ibdiag"
	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/internal/render/report"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/hostlist"
)

// branch is a host, or one of Slurm's switches, which stands for all the real ones that serve the same hosts.
type branch struct {
	name     string
	children []*branch
	// above holds the real switches that the branch is cabled to, in order.
	above   []ibdiag.GUID
	fabrics []*Fabric
}

// WriteSlurm writes a topology.conf for Slurm's topology/tree. Slurm takes a host to have one leaf, so the
// leaves of a group's rails become one switch. Above them come the spines that groups share, and then the fabric.
func (r *Report) WriteSlurm(w io.Writer) error {
	var hosts []*branch
	for _, build := range r.Builds {
		for _, host := range build.Hosts {
			hosts = append(hosts, &branch{name: host.Name, above: lists.Map(host.Ports, leafOf), fabrics: lists.Map(host.Ports, fabricOf)})
		}
	}
	if hosts == nil {
		return fault.BadInput.Errorf("no adapter names its host; %s", nameTheHosts)
	}
	slices.SortFunc(hosts, func(a, b *branch) int { return hostlist.Compare(a.name, b.name) })
	neighbours := map[ibdiag.GUID][]ibdiag.GUID{}
	for _, fabric := range r.Fabrics {
		for _, trunk := range fabric.trunks {
			a, b := trunk.Ends[0].GUID, trunk.Ends[1].GUID
			neighbours[a], neighbours[b] = append(neighbours[a], b), append(neighbours[b], a)
		}
	}
	var text strings.Builder
	text.WriteString("# Written by 'railyard fabric', for TopologyPlugin=topology/tree.\n")
	counts := map[string]int{}
	write := func(b *branch, level, key string) {
		counts[level]++
		b.name = fmt.Sprint(level, counts[level])
		fmt.Fprintf(&text, "SwitchName=%s %s=%s\n", b.name, key, report.Hosts(lists.Map(b.children, func(child *branch) string { return child.name })))
	}
	leaves := gather(hosts, neighbours)
	for _, leaf := range leaves {
		write(leaf, "leaves", "Nodes")
	}
	for _, top := range byFabric(leaves) {
		if spines := gather(top.children, nil); len(spines) > 1 {
			for i, spine := range spines {
				if len(spine.children) == 1 {
					spines[i] = spine.children[0]
				} else {
					write(spine, "spines", "Switches")
				}
			}
			top.children = spines
		}
		if len(top.children) > 1 {
			write(top, "fabric", "Switches")
		}
	}
	_, err := io.WriteString(w, text.String())
	return err
}

// gather puts branches that are cabled to the same switches under one parent. One
// that differs, as by a missing cable, joins the commoner ones that have most of its switches.
func gather(branches []*branch, neighbours map[ibdiag.GUID][]ibdiag.GUID) (parents []*branch) {
	for _, b := range branches {
		slices.Sort(b.above)
		b.above = slices.Compact(b.above)
	}
	owners := map[ibdiag.GUID]*branch{}
	for _, like := range lists.LargestFirst(branches, func(b *branch) string { return fmt.Sprintf("%d", b.above) }) {
		var parent *branch
		shared := map[*branch]int{}
		for _, guid := range like[0].above {
			if shared[owners[guid]]++; 2*shared[owners[guid]] > len(like[0].above) {
				parent = owners[guid]
			}
		}
		if parent == nil {
			parent = &branch{fabrics: like[0].fabrics}
			parents = append(parents, parent)
			for _, guid := range like[0].above {
				if parent.above = append(parent.above, neighbours[guid]...); owners[guid] == nil {
					owners[guid] = parent
				}
			}
		}
		parent.children = append(parent.children, like...)
	}
	slices.SortStableFunc(parents, func(a, b *branch) int { return hostlist.Compare(a.children[0].name, b.children[0].name) })
	return parents
}

// byFabric puts branches that share a fabric under one parent. Slurm starts no job across two such parents.
func byFabric(branches []*branch) (tops []*branch) {
	for _, b := range branches {
		top := &branch{fabrics: slices.Clone(b.fabrics)}
		tops = slices.DeleteFunc(tops, func(other *branch) bool {
			if !slices.ContainsFunc(b.fabrics, func(f *Fabric) bool { return slices.Contains(other.fabrics, f) }) {
				return false
			}
			top.children, top.fabrics = append(other.children, top.children...), append(other.fabrics, top.fabrics...)
			return true
		})
		top.children, tops = append(top.children, b), append(tops, top)
	}
	return tops
}
