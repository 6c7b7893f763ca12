package cli

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/railyard-hpc/railyard/client"
	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// folder is the path of a folder that holds a cluster's exports, each named <host>.xml.
type folder string

// reader returns a function that reads a host's export, which may be under another of the host's names.
func (f folder) reader() func(host string) (reading, error) {
	index := sync.OnceValue(func() (index topology.HostIndex[string]) {
		hosts, _ := f.hosts() // reading the export gives the error
		for _, host := range hosts {
			index.Add(host, host)
		}
		return index
	})
	return func(host string) (reading, error) {
		export, err := readExport(filepath.Join(string(f), host+".xml"), nil)
		if errors.Is(err, fs.ErrNotExist) {
			if files := index(); len(files.Find(host)) == 1 {
				return readExport(filepath.Join(string(f), files.Find(host)[0]+".xml"), nil)
			}
		}
		return export, err
	}
}

// hosts lists the folder's hosts by name. Hidden files, such as those that editors and macOS leave, are none.
func (f folder) hosts() ([]string, error) {
	entries, err := os.ReadDir(string(f))
	if err != nil {
		return nil, fault.BadInput.Errorf("%w", err)
	}
	var hosts []string
	for _, entry := range entries {
		if host, ok := strings.CutSuffix(entry.Name(), ".xml"); ok && !strings.HasPrefix(entry.Name(), ".") {
			hosts = append(hosts, host)
		}
	}
	if len(hosts) == 0 {
		return nil, fault.BadInput.Errorf("%s holds no <host>.xml files; export each host with 'lstopo --of xml HOST.xml', or read a saved / with --root", f)
	}
	return hosts, nil
}

func (f folder) source() client.Source {
	read := f.reader()
	return func(host string) (*topology.Machine, time.Time, error) {
		export, err := read(host)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, time.Time{}, nil
		}
		return export.Machine, export.observedAt, err
	}
}
