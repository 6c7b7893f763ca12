package registry

import (
	"crypto/sha256"
	"fmt"
	"runtime"
	"sync"
	"weak"

	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Kind is a topology that has been checked, and can be kept for any number of hosts.
type Kind struct {
	topology *topology.Node
	digest   Digest
}

// KindOf checks a host's topology. It leaves out any drains that came with it, which Resume could never lift.
func KindOf(host string, node *topology.Node) (Kind, error) {
	if err := topology.ValidateHostName(host); err != nil {
		return Kind{}, err
	}
	if node == nil {
		return Kind{}, fault.Invalid.Errorf("no topology was given for %s; send an hwloc export or a machine that has been read", host)
	}
	if err := node.Validate(); err != nil {
		return Kind{}, fmt.Errorf("%s: %w", host, err)
	}
	if err := node.RequirePorts(host); err != nil {
		return Kind{}, err
	}
	node = node.WithOwnCards()
	for _, port := range node.Ports() {
		port.Drain = nil
	}
	return Kind{node, DigestOf(node)}, nil
}

// Kinds spares a cluster that boots the decoding and checking of the same topology for
// each host. It keeps none alive, so it holds no more than the store. The zero value is empty.
type Kinds struct{ byHash sync.Map }

type weakKind struct {
	topology weak.Pointer[topology.Node]
	digest   Digest
}

// Recall returns the kind that was last made of the same bytes, or else makes it.
func (k *Kinds) Recall(encoded []byte, makeKind func() (Kind, error)) (Kind, error) {
	hash := sha256.Sum256(encoded)
	if entry, found := k.byHash.Load(hash); found {
		known := entry.(weakKind)
		if node := known.topology.Value(); node != nil {
			return Kind{node, known.digest}, nil
		}
	}
	kind, err := makeKind()
	if err != nil {
		return Kind{}, err
	}
	entry := weakKind{weak.Make(kind.topology), kind.digest}
	k.byHash.Store(hash, entry)
	runtime.AddCleanup(kind.topology, func(entry weakKind) { k.byHash.CompareAndDelete(hash, entry) }, entry)
	return kind, nil
}
