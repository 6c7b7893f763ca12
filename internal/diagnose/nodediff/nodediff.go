// Package nodediff sorts a cluster's hosts into groups of like ones, and says how the odd ones differ from the usual.
package nodediff

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement/fabric"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// LikeHosts are alike in hardware, BIOS, names, speeds and port states. Their drains may differ.
type LikeHosts struct {
	Hosts   []topology.Host
	profile profile
}

// Names returns the names of the group's hosts.
func (g *LikeHosts) Names() []string {
	return lists.Map(g.Hosts, func(host topology.Host) string { return host.Name })
}

// Board returns what is known of the board that the hosts have.
func (g *LikeHosts) Board() topology.Board { return g.profile.board }

// Group gathers like hosts. The most common group comes first and, of equally common ones, the healthiest.
// cables holds, by host, the wrong cables that its topology does not show.
func Group(hosts []topology.Host, cables map[string][]string) []*LikeHosts {
	fabrics := fabric.Survey(hosts)
	var alike, groups []*LikeHosts
	byTopology, byProfile := map[*topology.Node]*LikeHosts{}, map[string]*LikeHosts{}
	for _, host := range hosts {
		group := byTopology[host.Topology]
		if group == nil || cables[host.Name] != nil {
			profile := profileOf(host.Topology, fabrics.Of(host.Topology))
			profile.wrongCables = cables[host.Name]
			key := fmt.Sprintf("%#v", profile)
			if group = byProfile[key]; group == nil {
				group = &LikeHosts{profile: profile}
				byProfile[key], alike = group, append(alike, group)
			}
			if profile.wrongCables == nil {
				byTopology[host.Topology] = group
			}
		}
		group.Hosts = append(group.Hosts, host)
	}
	for _, group := range alike {
		groups = append(groups, group.byBoard()...)
	}
	slices.SortStableFunc(groups, func(a, b *LikeHosts) int {
		return cmp.Or(cmp.Compare(len(b.Hosts), len(a.Hosts)), slices.Compare(b.profile.health(), a.profile.health()))
	})
	return groups
}

// Oddity is a group that differs from a more common one.
type Oddity struct {
	Odd, Usual  *LikeHosts
	Differences []Difference
}

// maxModels bounds the groups that each is compared with, for a cluster whose hosts all differ.
const maxModels = 32

// Oddities compares each of the sorted groups with the nearest model, so that a GPU node that has lost
// a card is set beside the other GPU nodes. A model is the most common group, or several hosts that
// are built unlike every more common model. Models are not odd.
func Oddities(groups []*LikeHosts) []Oddity {
	var oddities []Oddity
	var models []*LikeHosts
	for _, group := range groups {
		var nearest Oddity
		for _, model := range models {
			if odd := (Oddity{group, model, compare(model.profile, group.profile)}); nearest.Usual == nil || odd.nearerThan(nearest) {
				nearest = odd
			}
		}
		isModel := nearest.Usual == nil || group.profile.isOtherModel(nearest.Usual.profile) && len(models) < maxModels
		if isModel {
			models = append(models, group)
		}
		// A lone host may be a model of its own, or have lost a socket.
		if nearest.Usual != nil && (!isModel || len(group.Hosts) == 1) {
			oddities = append(oddities, nearest)
		}
	}
	return oddities
}

func (o Oddity) nearerThan(other Oddity) bool {
	if far, otherFar := o.Odd.profile.isOtherModel(o.Usual.profile), other.Odd.profile.isOtherModel(other.Usual.profile); far != otherFar {
		return otherFar
	}
	return len(o.Differences) < len(other.Differences)
}
