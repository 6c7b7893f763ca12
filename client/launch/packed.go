package launch

import (
	"bytes"
	"compress/zlib"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"strings"

	"github.com/railyard-hpc/railyard/internal/lists"
	"github.com/railyard-hpc/railyard/placement"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// PackedPrefix starts every packed plan, and tells one from a file's name.
const PackedPrefix = "railyard1:"

const maxUnpacked = 64 << 20

// Packed is as much of a plan as its ranks need, small enough to be one
// argument, so that it reaches hosts that share no file system.
type Packed struct {
	Size int
	// Overrides is set when the plan wins over devices that the environment names.
	Overrides bool
	Layouts   [][]Task
	// hosts holds varints. For each run of a host's ranks: the layout, the first
	// local rank, the first rank less that of the run before, the count and the
	// stride. Identical hosts thus repeat the same bytes, which compress well.
	hosts []byte
}

// Task is what one rank is to be given.
type Task struct {
	// CPUs is empty for a rank that may stay where it was started.
	CPUs      cpuset.Set
	Variables []Variable
	// Barred names the ports of its host that were drained or excluded by the site.
	Barred []string `json:",omitempty"`
}

func (l *launch) pack(overrides bool) (string, error) {
	packed := Packed{Size: l.Plan.Size(), Overrides: overrides, Layouts: make([][]Task, len(l.Plan.Layouts))}
	for i := range l.Plan.Layouts {
		layout := &l.Plan.Layouts[i]
		barred := topology.PortNames(lists.Where(layout.Node.Ports(), func(port topology.PortRef) bool { return !port.InService() }))
		for s := range layout.Seats {
			rank := placement.Rank{Layout: layout, Seat: &layout.Seats[s]}
			task := Task{Variables: l.variables(rank), Barred: barred}
			if confined(rank) {
				task.CPUs = rank.CPUs
			}
			packed.Layouts[i] = append(packed.Layouts[i], task)
		}
	}
	data, err := json.Marshal(packed)
	if err != nil {
		return "", err
	}
	data = append(data, '\n')
	previous := 0
	for _, host := range l.Plan.Hosts {
		local := 0
		for _, run := range host.Ranks {
			for _, number := range []int{host.Shape, local, run.First - previous, run.Count, run.Stride} {
				data = binary.AppendVarint(data, int64(number))
			}
			local, previous = local+run.Count, run.First
		}
	}
	var compressed bytes.Buffer
	w := zlib.NewWriter(&compressed)
	_, err = w.Write(data)
	err = errors.Join(err, w.Close())
	return PackedPrefix + base64.RawURLEncoding.EncodeToString(compressed.Bytes()), err
}

func errNotPacked() error {
	return fault.BadInput.Errorf("not a whole plan for exec; write one with 'railyard plan --format exec'")
}

// Unpack reads the format Exec.
func Unpack(text string) (*Packed, error) {
	encoded, ok := strings.CutPrefix(strings.TrimSpace(text), PackedPrefix)
	if !ok {
		return nil, errNotPacked()
	}
	r, err := zlib.NewReader(base64.NewDecoder(base64.RawURLEncoding, strings.NewReader(encoded)))
	if err != nil {
		return nil, errNotPacked()
	}
	data, err := io.ReadAll(io.LimitReader(r, maxUnpacked))
	head, hosts, _ := bytes.Cut(data, []byte("\n"))
	packed := &Packed{hosts: hosts}
	if err != nil || json.Unmarshal(head, packed) != nil {
		return nil, errNotPacked()
	}
	return packed, nil
}

// Task looks up a rank.
func (p *Packed) Task(rank int) (Task, error) {
	r := bytes.NewReader(p.hosts)
	for first := 0; r.Len() > 0; {
		var layout, local, step, count, stride int
		for _, field := range []*int{&layout, &local, &step, &count, &stride} {
			number, err := binary.ReadVarint(r)
			if err != nil {
				return Task{}, errNotPacked()
			}
			*field = int(number)
		}
		first += step
		stride = max(stride, 1)
		if offset := rank - first; offset >= 0 && offset%stride == 0 && offset/stride < count {
			local += offset / stride
			if layout < 0 || layout >= len(p.Layouts) || local < 0 || local >= len(p.Layouts[layout]) {
				return Task{}, errNotPacked()
			}
			return p.Layouts[layout][local], nil
		}
	}
	return Task{}, fault.NotFound.Errorf("the plan has no rank %d; it is for %d ranks", rank, p.Size)
}
