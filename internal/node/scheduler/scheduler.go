// Package scheduler reads the hosts and slots that PBS, LSF, Grid Engine or Flux
// has given the job that a command runs in. Slurm has a package of its own.
package scheduler

import (
	"cmp"
	"errors"
	"io/fs"
	"strings"

	"github.com/railyard-hpc/railyard/internal/text/textfile"
	"github.com/railyard-hpc/railyard/placement/cpuset"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/mapping"
)

// Hosts returns the hosts of a PBS, LSF or Grid Engine job, or nil outside one.
func Hosts(getenv func(string) string) ([]mapping.Host, error) {
	for _, source := range []struct {
		variable string
		read     func(value string) ([]mapping.Host, error)
	}{
		{"PBS_NODEFILE", readNodeFile},
		{"PE_HOSTFILE", readNodeFile},
		{"LSB_AFFINITY_HOSTFILE", readAffinityFile},
		{"LSB_MCPU_HOSTS", parseHostsAndCounts},
		{"LSB_DJOB_HOSTFILE", readNodeFile},
	} {
		value := getenv(source.variable)
		if value == "" {
			continue
		}
		hosts, err := source.read(value)
		if err != nil {
			return nil, fault.BadInput.Errorf("cannot read the job's hosts from %s: %v; name them with --hosts, or unset it", source.variable, err)
		}
		if hosts != nil {
			return hosts, nil
		}
	}
	return nil, nil
}

// readNodeFile differs from a user's hostfile in that a host named once has one slot, not one for each core.
func readNodeFile(path string) ([]mapping.Host, error) {
	data, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	hosts, err := mapping.ParseHostfile(data)
	for i := range hosts {
		hosts[i].Slots = cmp.Or(hosts[i].Slots, 1)
	}
	return hosts, err
}

// parseHostsAndCounts reads LSF's "n1 4 n2 4".
func parseHostsAndCounts(text string) ([]mapping.Host, error) {
	words := strings.Fields(text)
	if len(words)%2 != 0 {
		return nil, fault.BadInput.Errorf("%.60q is not a count after each host", text)
	}
	var items []string
	for ; len(words) > 0; words = words[2:] {
		items = append(items, words[0]+":"+words[1])
	}
	return mapping.ParseHosts(strings.Join(items, ","))
}

func readAffinityFile(path string) ([]mapping.Host, error) {
	data, err := textfile.Read(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return parseAffinity(string(data))
}

// parseAffinity reads LSF's line for each slot: a host, its CPUs, and perhaps its memory, as in "n1 0,8 0 2".
// A job that asked for no affinity has an empty file or none, which gives nil.
func parseAffinity(text string) ([]mapping.Host, error) {
	var slots []string
	cpusOf := map[string]cpuset.Set{}
	for line := range strings.Lines(strings.ReplaceAll(text, "\r", "\n")) {
		words := append(strings.Fields(line), "")
		if len(words) == 1 {
			continue
		}
		cpus, err := cpuset.Parse(words[1])
		if err != nil {
			return nil, err
		}
		slots, cpusOf[words[0]] = append(slots, words[0]+":1"), cpuset.Union(cpusOf[words[0]], cpus)
	}
	if slots == nil {
		return nil, nil
	}
	hosts, err := mapping.ParseHosts(strings.Join(slots, ","))
	for i := range hosts {
		hosts[i].CPUs = cpusOf[hosts[i].Name]
	}
	return hosts, err
}
