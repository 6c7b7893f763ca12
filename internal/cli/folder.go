package cli

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/railyard-hpc/railyard/client"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// openFolder returns the hosts of a folder that holds an export for each, named <host>.xml, and
// a source that reads them when asked. Hidden files, such as those that editors and macOS leave, are no hosts.
func openFolder(path string) (hosts []string, _ client.Source, _ error) {
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, nil, fault.BadInput.Errorf("%w", err)
	}
	var files topology.HostIndex[string]
	for _, entry := range entries {
		if host, ok := strings.CutSuffix(entry.Name(), ".xml"); ok && !strings.HasPrefix(entry.Name(), ".") {
			hosts = append(hosts, host)
			files.Add(host, host)
		}
	}
	if len(hosts) == 0 {
		return nil, nil, fault.BadInput.Errorf("%s holds no <host>.xml files; export each host with 'lstopo --of xml HOST.xml', or read a saved / with --root", path)
	}
	return hosts, func(host string) (*topology.Machine, time.Time, error) {
		// The file may have another of the host's names, such as n1.example.org for n1.
		if found := files.Find(host); len(found) == 1 {
			host = found[0]
		} else if !slices.Contains(found, host) {
			return nil, time.Time{}, nil
		}
		machine, err := readExport(filepath.Join(path, host+".xml"), nil)
		return machine, time.Time{}, err
	}, nil
}
