package registry

import (
	"weak"

	"github.com/railyard-hpc/railyard/placement/topology"
)

// interner gives equal topologies one pointer, for the length of one call.
type interner struct {
	// first is not digested until a second comes, which for most jobs is never.
	first *topology.Node
	// seen is weak so that a duplicate can be freed as soon as it is replaced.
	seen     map[weak.Pointer[topology.Node]]*topology.Node
	byDigest map[Digest]*topology.Node
}

func (in *interner) intern(node *topology.Node) *topology.Node {
	if in.first == nil || in.first == node {
		in.first = node
		return node
	}
	if in.seen == nil {
		in.seen = map[weak.Pointer[topology.Node]]*topology.Node{}
		in.byDigest = map[Digest]*topology.Node{DigestOf(in.first): in.first}
	}
	key := weak.Make(node)
	if in.seen[key] == nil {
		digest := DigestOf(node)
		if in.byDigest[digest] == nil {
			in.byDigest[digest] = node
		}
		in.seen[key] = in.byDigest[digest]
	}
	return in.seen[key]
}
