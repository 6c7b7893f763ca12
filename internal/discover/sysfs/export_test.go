package sysfs

import "github.com/railyard-hpc/railyard/placement/topology"

// ReadCounters returns the counters that a capture saves of each of the node's ports, by device:number.
func ReadCounters(root string, node *topology.Node) (map[string]Counters, error) {
	t, err := openTree(root)
	if err != nil {
		return nil, err
	}
	defer t.close()
	return t.counters(node), nil
}
