package sysfs

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/placement/topology"
)

const kfdDir = "sys/class/kfd/kfd/topology/nodes"

// nameKFDNodes gives each AMD GPU the name kfdN for each node that its compute driver has on it.
// A partitioned GPU has several, and ROCm numbers its devices in the order of N.
func (t *tree) nameKFDNodes(displays []topology.Display) {
	for _, node := range t.numbered(kfdDir, "") {
		properties := map[string]uint64{}
		for line := range strings.Lines(t.text(fmt.Sprint(kfdDir, "/", node, "/properties"))) {
			name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
			properties[name], _ = strconv.ParseUint(value, 10, 64)
		}
		if properties["simd_count"] == 0 {
			continue
		}
		// The driver puts a partition's number in the place of the PCI function.
		location := properties["location_id"]
		for _, function := range []uint64{location & 7, 0} {
			address := fmt.Sprintf("%04x:%02x:%02x.%d", properties["domain"], location>>8&0xff, location>>3&0x1f, function)
			if i := slices.IndexFunc(displays, func(d topology.Display) bool { return d.PCI == address }); i >= 0 {
				displays[i].Names = append(displays[i].Names, "kfd"+strconv.Itoa(node))
				break
			}
		}
	}
}
