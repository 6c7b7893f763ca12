//go:build !linux

package rank

import (
	"errors"

	"github.com/railyard-hpc/railyard/placement/cpuset"
)

// Affinity returns the empty set, which stands for an unbound task.
func Affinity() (cpuset.Set, error) { return cpuset.Set{}, nil }

// Bind fails: only Linux binds.
func Bind(cpuset.Set) error { return errors.ErrUnsupported }

func boundLikeParent() bool { return false }

func peerOf(string) string { return "" }
