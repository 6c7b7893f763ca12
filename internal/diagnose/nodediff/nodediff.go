// Package nodediff sorts a cluster's hosts into kinds, and says how the odd ones differ from the usual.
package nodediff

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/railyard-hpc/railyard/placement/fabric"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Kind is hosts that are alike in hardware, BIOS, names, speeds and port states. Their drains may differ.
type Kind struct {
	Hosts   []topology.Host
	profile profile
}

// Names returns the names of the kind's hosts.
func (k *Kind) Names() []string {
	names := make([]string, len(k.Hosts))
	for i, host := range k.Hosts {
		names[i] = host.Name
	}
	return names
}

// Board returns what is known of the board that the hosts have.
func (k *Kind) Board() topology.Board { return k.profile.board }

// WrongCable is a fault of one host that its topology does not show.
type WrongCable struct{ Host, Detail string }

// Kinds groups hosts. The most common kind comes first and, of equally common ones, the healthiest.
func Kinds(hosts []topology.Host, wrong ...WrongCable) []*Kind {
	cables := map[string][]string{}
	for _, cable := range wrong {
		cables[cable.Host] = append(cables[cable.Host], cable.Detail)
	}
	miscabled := map[*topology.Node][]fabric.Miscabled{}
	for _, odd := range fabric.Survey(fabric.GroupHosts(hosts)).Miscabled {
		miscabled[odd.Node] = append(miscabled[odd.Node], odd)
	}
	var alike, kinds []*Kind
	byTopology, byProfile := map[*topology.Node]*Kind{}, map[string]*Kind{}
	for _, host := range hosts {
		kind := byTopology[host.Topology]
		if kind == nil || cables[host.Name] != nil {
			profile := profileOf(host.Topology, miscabled[host.Topology])
			profile.wrongCables = cables[host.Name]
			key := fmt.Sprintf("%#v", profile)
			if kind = byProfile[key]; kind == nil {
				kind = &Kind{profile: profile}
				byProfile[key], alike = kind, append(alike, kind)
			}
			if profile.wrongCables == nil {
				byTopology[host.Topology] = kind
			}
		}
		kind.Hosts = append(kind.Hosts, host)
	}
	for _, kind := range alike {
		kinds = append(kinds, kind.byBoard()...)
	}
	slices.SortStableFunc(kinds, func(a, b *Kind) int {
		return cmp.Or(cmp.Compare(len(b.Hosts), len(a.Hosts)), b.profile.health().compare(a.profile.health()))
	})
	return kinds
}

// Oddity is a kind that differs from a more common one.
type Oddity struct {
	Kind, Usual *Kind
	Differences []Difference
}

// maxModels bounds the kinds that each is compared with, for a cluster whose hosts all differ.
const maxModels = 32

// Oddities compares each of the sorted kinds with the nearest model, so that a GPU node that has lost
// a card is set beside the other GPU nodes. A model is the most common kind, or several hosts that
// are built unlike every more common model. Models are not odd.
func Oddities(kinds []*Kind) []Oddity {
	var oddities []Oddity
	var models []*Kind
	for _, kind := range kinds {
		var nearest Oddity
		for _, model := range models {
			if odd := (Oddity{kind, model, compare(model.profile, kind.profile)}); nearest.Usual == nil || odd.nearerThan(nearest) {
				nearest = odd
			}
		}
		isModel := nearest.Usual == nil || kind.profile.isOtherModel(nearest.Usual.profile) && len(models) < maxModels
		if isModel {
			models = append(models, kind)
		}
		// A lone host may be a model of its own, or have lost a socket.
		if nearest.Usual != nil && (!isModel || len(kind.Hosts) == 1) {
			oddities = append(oddities, nearest)
		}
	}
	return oddities
}

func (o Oddity) nearerThan(other Oddity) bool {
	if far, otherFar := o.Kind.profile.isOtherModel(o.Usual.profile), other.Kind.profile.isOtherModel(other.Usual.profile); far != otherFar {
		return otherFar
	}
	return len(o.Differences) < len(other.Differences)
}
