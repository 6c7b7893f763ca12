package ibdiag

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/google/renameio/v2"

	"github.com/railyard-hpc/railyard/placement/topology"
)

// Asker asks the fabric about one host's ports, once for each change of any of them. All are asked
// again together, as two managers prove two fabrics only if they were seen at the same time.
type Asker struct {
	// Root is the / of the host's sys.
	Root string
	// File, if its folder exists, keeps the answers for other processes.
	File string
	kept answers
}

type answers struct {
	// Ports is the state of the ports for which the answers hold.
	Ports string `json:"ports"`
	// LinkDowns counts how often each link had gone down, as it does when its cable is moved.
	LinkDowns string            `json:"link_downs"`
	ByPort    map[string]answer `json:"answers"`
	// A question that failed is asked again at RetryAt. A caller who can wait longer than the
	// last one's Limit asks at once, as the agent does after a prolog.
	Limit   time.Duration `json:"limit"`
	AskedAt time.Time     `json:"asked_at"`
	RetryAt time.Time     `json:"retry_at"`
}

type answer struct {
	ManagerGUID string        `json:"manager_guid"`
	Leaf        topology.Leaf `json:"leaf"`
	Trouble     string        `json:"trouble,omitempty"`
	Partitions  string        `json:"partitions"`
	OnlyLimited bool          `json:"only_limited,omitempty"`
}

// Recall adds the kept answers to a fresh reading, if its ports have not changed since.
// It reads nothing that costs a call to the firmware, so every rank may do it.
func (a *Asker) Recall(machine *topology.Machine) {
	if a.load(machine) {
		_ = a.apply(machine) // what is unknown stays so
	}
}

// Learn is Recall, but first asks what is not known, for no longer than limit. The error
// says why some port's fabric stays unknown. The machine is fit to use all the same.
func (a *Asker) Learn(ctx context.Context, machine *topology.Machine, limit time.Duration) error {
	ports, now, linkDowns := onFabric(machine.Node), time.Now(), ""
	for _, port := range ports {
		linkDowns += a.read(portDir(port), "counters/link_downed") + ","
	}
	if !a.load(machine) || a.kept.LinkDowns != linkDowns {
		a.kept = answers{Ports: a.stateOf(machine), LinkDowns: linkDowns, AskedAt: now}
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	fresh, retry := make([]answer, len(ports)), !now.Before(a.kept.RetryAt) || limit > a.kept.Limit
	var asking sync.WaitGroup
	for p, port := range ports {
		asking.Go(func() {
			known, asked := a.kept.ByPort[port.Name()]
			if fresh[p] = known; !asked || known.Trouble != "" && retry {
				fresh[p] = a.ask(ctx, port)
				fresh[p].ManagerGUID = cmp.Or(fresh[p].ManagerGUID, known.ManagerGUID)
			}
			// A manager may change these at any time.
			fresh[p].Partitions, fresh[p].OnlyLimited = a.partitions(port)
		})
	}
	asking.Wait()
	byPort, changed := map[string]answer{}, false
	for p, port := range ports {
		byPort[port.Name()], changed = fresh[p], changed || fresh[p] != a.kept.ByPort[port.Name()] || fresh[p].Trouble != "" && retry
	}
	if a.kept.ByPort = byPort; changed {
		// The wait doubles with each failure, from a minute to an hour.
		a.kept.Limit, a.kept.RetryAt = limit, now.Add(min(max(now.Sub(a.kept.AskedAt), time.Minute), time.Hour))
		if data, err := json.Marshal(a.kept); err == nil && a.File != "" {
			// Without the file, the next process only has to ask again.
			_ = renameio.WriteFile(a.File, data, 0o644, renameio.WithTempDir(filepath.Dir(a.File)))
		}
	}
	return a.apply(machine)
}

// load reports whether there are answers for the machine as it is. The file's come first, so that the agent and the hooks agree.
func (a *Asker) load(machine *topology.Machine) bool {
	var saved answers
	state := a.stateOf(machine)
	if data, err := os.ReadFile(a.File); err == nil && json.Unmarshal(data, &saved) == nil && saved.Ports == state {
		a.kept = saved
	}
	return a.kept.Ports == state
}

// stateOf changes when a manager moves, when a port comes or goes, and with each boot.
func (a *Asker) stateOf(machine *topology.Machine) string {
	host := topology.Host{Addresses: machine.Addresses}
	state := fmt.Appendln(nil, a.read("proc/sys/kernel/random/boot_id"))
	for _, port := range onFabric(machine.Node) {
		address := host.AddressOf(port)
		state = fmt.Appendln(state, port.Name(), address.GUID, address.LID, port.Fabric.SubnetPrefix, port.Fabric.ManagerLID)
	}
	return string(state)
}

func (a *Asker) apply(machine *topology.Machine) (unknown error) {
	for _, port := range onFabric(machine.Node) {
		known := a.kept.ByPort[port.Name()]
		if known.OnlyLimited {
			known.ManagerGUID, known.Trouble = "", "the port is a full member of no partition, and limited members do not reach each other"
		}
		port.Fabric.ManagerGUID, port.Fabric.Partitions = known.ManagerGUID, known.Partitions
		if at := slices.IndexFunc(machine.Addresses, func(a topology.Address) bool { return a.Port == port.Name() }); at >= 0 {
			machine.Addresses[at].Leaf = known.Leaf
		}
		if known.ManagerGUID == "" && unknown == nil {
			unknown = fmt.Errorf("on %s, %s", port.Name(), known.Trouble)
		}
	}
	return unknown
}

// partitions returns the keys of a port's full memberships, and whether it has only limited ones. Each entry
// may cost a call to the firmware, and managers fill the table from its start, so a long gap ends it.
func (a *Asker) partitions(port topology.PortRef) (keys string, limited bool) {
	const fullMember, longestGap, most = 0x8000, 8, 32
	var full []string
	for i, gap := 0, 0; gap < longestGap; i++ {
		key, _ := strconv.ParseUint(a.read(portDir(port), "pkeys", strconv.Itoa(i)), 0, 16)
		switch gap++; {
		case key&^fullMember == 0:
		case key&fullMember == 0:
			gap, limited = 0, true
		default:
			gap, full = 0, append(full, fmt.Sprintf("%04x", key))
		}
	}
	if len(full) > most {
		// A part of the list could set the port apart wrongly.
		return "", false
	}
	return strings.Join(full, ","), limited && full == nil
}

func portDir(port topology.PortRef) string {
	return fmt.Sprintf("sys/class/infiniband/%s/ports/%d", port.Device, port.Number)
}

func (a *Asker) read(path ...string) string {
	data, _ := os.ReadFile(filepath.Join(a.Root, filepath.Join(path...))) // a missing file reads as empty
	return strings.TrimSpace(string(data))
}

// ask asks a port's subnet manager who it is, and the node at the end of its cable too.
func (a *Asker) ask(ctx context.Context, port topology.PortRef) (found answer) {
	// The programs use this machine's ports, which a capture only shares names with. A container's view of its host has the device files.
	if _, err := os.Stat(filepath.Join(a.Root, "dev/infiniband")); err != nil && filepath.Clean(a.Root) != "/" {
		return answer{Trouble: a.Root + " has no dev/infiniband, so it is taken for a capture, whose fabric cannot be asked"}
	}
	// A directed route of one hop, out of the port.
	route := "0," + strconv.Itoa(port.Number)
	query := func(pattern, name string, args ...string) (match []string) {
		text, err := run(ctx, port, name, args...)
		if match = regexp.MustCompile(pattern).FindStringSubmatch(text); match == nil && found.Trouble == "" {
			found.Trouble = cmp.Or(err, fmt.Errorf("%s answered %.120q", name, strings.TrimSpace(text))).Error()
		}
		return match
	}
	// A manager on standby answers too, but only the master stands for the fabric.
	manager := query(`sm guid 0x0*([1-9a-f][0-9a-f]{0,15}),.* state 3`, "sminfo")
	if manager != nil {
		found.ManagerGUID = ParseGUID(manager[1]).String()
	}
	if info := query(`(?s)\nGuid:\.*0x([0-9a-f]{16}).*\nLocalPort:\.*(\d{1,3})`, "smpquery", "-D", "nodeinfo", route); info != nil {
		leaf := End{GUID: ParseGUID(info[1])}
		leaf.Port, _ = strconv.Atoi(info[2])
		if description := query(`Node Description:\.*(.*)`, "smpquery", "-D", "nodedesc", route); description != nil {
			leaf.Description = strings.TrimSpace(description[1])
		}
		found.Leaf = leaf.Leaf()
	}
	return found
}
