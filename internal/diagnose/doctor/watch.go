package doctor

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"time"

	"github.com/google/renameio/v2"

	"github.com/railyard-hpc/railyard/internal/discover/sysfs"
	"github.com/railyard-hpc/railyard/internal/text/textfile"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Counters holds two readings of a machine's error counters.
type Counters struct {
	Before, After Reading
	// Frozen is set when nothing shows that the tree is more than a saved copy, whose counters cannot rise.
	Frozen bool
}

// Reading is the error counters of each port, by device:number, at one time.
type Reading struct {
	At    time.Time                 `json:"at"`
	Ports map[string]sysfs.Counters `json:"error_counters"`
}

// Watch says where the earlier of the two readings comes from.
type Watch struct {
	// Interval is how long to wait between them.
	Interval time.Duration
	// File, if set, keeps each run's reading for the next, which then need not wait.
	File string
}

// Counters reads the error counters under root twice, or once if Watch.File has a reading.
func (w Watch) Counters(ctx context.Context, root string, node *topology.Node) (*Counters, error) {
	now, err := readErrorCounters(root, node)
	if err != nil {
		return nil, err
	}
	before, err := w.load()
	if err != nil {
		return nil, err
	}
	if before.Ports == nil && len(now.Ports) > 0 {
		select {
		case <-time.After(w.Interval):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		before = now
		if now, err = readErrorCounters(root, node); err != nil {
			return nil, err
		}
	}
	frozen := !sysfs.IsRunning(root) && maps.EqualFunc(before.Ports, now.Ports, maps.Equal)
	return &Counters{Before: before, After: now, Frozen: frozen}, w.save(now)
}

func readErrorCounters(root string, node *topology.Node) (Reading, error) {
	ports, err := sysfs.ReadLinkErrors(root, node)
	return Reading{time.Now(), ports}, err
}

// load returns the zero Reading if there is none yet. It refuses any other file, which save would overwrite.
func (w Watch) load() (reading Reading, err error) {
	if w.File == "" {
		return reading, nil
	}
	if info, err := os.Stat(w.File); errors.Is(err, fs.ErrNotExist) {
		return reading, nil
	} else if err == nil && !info.Mode().IsRegular() {
		return reading, fault.BadInput.Errorf("%s is not a regular file; name one for --counters-file, such as /run/railyard-counters.json", w.File)
	}
	data, err := textfile.Read(w.File)
	if err != nil || len(data) == 0 {
		return reading, err
	}
	if json.Unmarshal(data, &reading) != nil || reading.Ports == nil {
		return reading, fault.BadInput.Errorf("%s does not hold the counters of an earlier run; remove it, or name another --counters-file", w.File)
	}
	return reading, nil
}

func (w Watch) save(reading Reading) error {
	if w.File == "" {
		return nil
	}
	data, err := json.Marshal(reading)
	if err == nil {
		err = renameio.WriteFile(w.File, data, 0o644)
	}
	if err != nil {
		return fault.BadInput.Errorf("cannot keep the counters (%w); name a --counters-file in a folder that you may write to", err)
	}
	return nil
}
