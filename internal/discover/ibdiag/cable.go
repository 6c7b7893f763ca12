// Package ibdiag learns what an InfiniBand fabric knows of itself, through the programs of
// infiniband-diags: every cable from ibnetdiscover, and one host's ports from sminfo and smpquery.
package ibdiag

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"github.com/railyard-hpc/railyard/placement/topology"
)

// GUID identifies a switch, or one port of an adapter.
type GUID uint64

// String writes the GUID as topology.Address has it.
func (g GUID) String() string {
	return fmt.Sprintf("%04x:%04x:%04x:%04x", uint16(g>>48), uint16(g>>32), uint16(g>>16), uint16(g))
}

// End is one end of a cable.
type End struct {
	GUID     GUID
	Port     int
	IsSwitch bool
	// Description is what the node calls itself, such as "node17 mlx5_0".
	Description string
	// Model is the device ID, such as 0x1021. ibnetdiscover -p leaves it out.
	Model string
}

// socket is where a cable is plugged in.
type socket struct {
	guid GUID
	port int
}

func (e End) socket() socket { return socket{e.GUID, e.Port} }

// SwitchName is "leaf3" for "MF0;leaf3:MQM9701/U1". Unmanaged switches all have
// their maker's words for a description, and so go by their GUIDs.
func (e End) SwitchName() string {
	name := e.Description
	if rest, managed := strings.CutPrefix(name, "MF0;"); managed {
		host, board, _ := strings.Cut(rest, ":")
		// The boards of a chassis share its name: MF0;core1:CS7500/L05/U1.
		if _, slot, _ := strings.Cut(board, "/"); slot != "" && slot != "U1" {
			host += "/" + slot
		}
		name = host
	}
	if name == "" || strings.HasSuffix(name, "Technologies") {
		return fmt.Sprintf("0x%016x", uint64(e.GUID))
	}
	return name
}

// Leaf describes a switch's end of an adapter's cable.
func (e End) Leaf() topology.Leaf {
	return topology.Leaf{GUID: e.GUID.String(), Name: topology.Label(e.SwitchName()), Port: e.Port}
}

// deviceName matches HCA-1, the kernel's mlx5_0, udev's ibP2p1s0 and a site's ib_north, but not a maker's ConnectX7.
var deviceName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^((?i:HCA)-?\d+|[a-z]\w*[\d_]\w*)$`) })

// Adapter reads a description such as "node17 mlx5_0" or "node17 HCA-1". The host is
// empty for an adapter that still has its maker's words, or that was named before its host was.
func (e End) Adapter() (host, device string) {
	words := strings.FieldsFunc(e.Description, func(r rune) bool { return unicode.IsSpace(r) || r == '"' || r == '\'' })
	if len(words) == 0 {
		return "", ""
	}
	if at := slices.IndexFunc(words[1:], deviceName().MatchString); at >= 0 {
		device = words[1+at]
	}
	host = topology.WithoutDomain(words[0])
	if device == "" && len(words) > 1 || host == "localhost" || topology.ValidateHostName(host) != nil {
		return "", device
	}
	return host, device
}

// KernelName is mlx5_0 for HCA-1. Past HCA-10 the name stays: NVIDIA's driver numbers
// the devices in the order of ls, where mlx5_10 comes before mlx5_2.
func KernelName(device string) string {
	if number, err := strconv.Atoi(strings.TrimPrefix(device, "HCA-")); err == nil && number <= 10 {
		return "mlx5_" + strconv.Itoa(number-1)
	}
	return device
}

// IsAggregationNode reports whether the adapter is a switch's own, for SHARP.
func (e End) IsAggregationNode() bool { return strings.Contains(e.Description, "Aggregation Node") }

// Cable is a link that is up. If just one of its ends is an adapter, that is the first.
type Cable struct {
	Ends [2]End
	// Link is the width and speed, such as 4xNDR, and Rate what they come to.
	Link string
	Rate topology.Speed
}

// Fabric is cables that are connected to each other.
type Fabric struct {
	Name   string
	Cables []Cable
}

// Dump is the cables of one run of ibnetdiscover, or of several in one file. They may be of several fabrics.
type Dump Fabric

// Fabrics sorts the cables into fabrics, each named after its first dump.
// Dumps may overlap; where they disagree on a port, the first counts.
func Fabrics(dumps ...Dump) []Fabric {
	// joined is a union-find of GUIDs. Each port of an adapter has a GUID of its own, so an adapter joins no fabrics.
	joined := map[GUID]GUID{}
	root := func(g GUID) GUID {
		for joined[g] != 0 {
			joined[g], g = cmp.Or(joined[joined[g]], joined[g]), joined[g]
		}
		return g
	}
	taken := map[socket]bool{}
	dumps = slices.Clone(dumps)
	for d := range dumps {
		if len(dumps) > 1 {
			dumps[d].Cables = slices.DeleteFunc(slices.Clone(dumps[d].Cables), func(c Cable) bool {
				a, b := c.Ends[0].socket(), c.Ends[1].socket()
				known := taken[a] || taken[b]
				taken[a], taken[b] = true, true
				return known
			})
		}
		for _, cable := range dumps[d].Cables {
			if a, b := root(cable.Ends[0].GUID), root(cable.Ends[1].GUID); a != b {
				joined[a] = b
			}
		}
	}
	var fabrics []Fabric
	positions, uses := map[GUID]int{}, map[string]int{}
	for _, dump := range dumps {
		for _, cable := range dump.Cables {
			at, seen := positions[root(cable.Ends[0].GUID)]
			if !seen {
				name := dump.Name
				if uses[dump.Name]++; uses[dump.Name] > 1 {
					name = fmt.Sprintf("%s#%d", name, uses[dump.Name])
				}
				at, positions[root(cable.Ends[0].GUID)], fabrics = len(fabrics), len(fabrics), append(fabrics, Fabric{Name: name})
			}
			fabrics[at].Cables = append(fabrics[at].Cables, cable)
		}
	}
	return fabrics
}
