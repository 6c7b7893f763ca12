// Package nodediff sorts a cluster's hosts into kinds, and says how the odd ones differ from the usual.
package nodediff

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/railyard-hpc/railyard/placement/topology"
)

// Kind is hosts that are alike in hardware, names, speeds and port states. Their drains may differ.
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

// Kinds groups hosts. The most common kind comes first and, of equally common ones, the healthiest.
func Kinds(hosts []topology.Host) []*Kind {
	var kinds []*Kind
	byTopology, byProfile := map[*topology.Node]*Kind{}, map[string]*Kind{}
	for _, host := range hosts {
		kind := byTopology[host.Topology]
		if kind == nil {
			profile := profileOf(host.Topology)
			key := fmt.Sprintf("%#v", profile)
			if kind = byProfile[key]; kind == nil {
				kind = &Kind{profile: profile}
				byProfile[key], kinds = kind, append(kinds, kind)
			}
			byTopology[host.Topology] = kind
		}
		kind.Hosts = append(kind.Hosts, host)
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

// Oddities compares each of the sorted kinds but the first with the most common
// kind that is built like it, so that a faulty GPU node is set beside the other
// GPU nodes. The most common kind of each build is compared with the first.
func Oddities(kinds []*Kind) []Oddity {
	var oddities []Oddity
	usualOf := map[string]*Kind{}
	for i, kind := range kinds {
		build := kind.profile.build()
		usual := usualOf[build]
		if usual == nil {
			usualOf[build], usual = kind, kinds[0]
		}
		if i > 0 {
			oddities = append(oddities, Oddity{Kind: kind, Usual: usual, Differences: compare(usual.profile, kind.profile)})
		}
	}
	return oddities
}
