package sysfs

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/placement/fault"
	"github.com/railyard-hpc/railyard/placement/topology"
)

// Capture copies into dir, which must be new or empty, what this package reads
// under root, so that reading dir gives the same answers. It learns the files
// by reading them, and so has no list to keep in step with the reader.
func Capture(root, dir string) error {
	t, err := openTree(root)
	if err != nil {
		return err
	}
	defer t.close()
	names := map[string]bool{}
	t.seen = func(name string) { names[name] = true }
	node := &topology.Node{}
	// A machine that the reader refuses is the one most worth sending in, so any that has CPUs is captured.
	if machine, err := t.machine(root); err == nil {
		node = machine.Node
	} else if !names[cpuDir+"/online"] {
		return err
	}
	settings := t.readRest(node)
	t.seen = nil

	out, err := emptyFolder(dir)
	if err != nil {
		return err
	}
	defer out.Close()
	c := copier{from: t, to: out}
	// These tell of other networks, of this process's memory, and of a user's job.
	private := []string{ipv4RouteFile, ipv6RouteFile, routeTrieFile, mappingsFile, cgroupFile}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if !slices.Contains(private, name) && !strings.HasPrefix(name, cgroupDir) {
			c.copy(name)
		}
	}
	c.copyExcerpts(settings)
	if c.err != nil {
		return fmt.Errorf("the capture in %s is incomplete: %w; remove it and try again", dir, c.err)
	}
	return nil
}

// readRest reads what Read does not: what doctor, the agent and ghw ask for, and every counter.
func (t *tree) readRest(node *topology.Node) *Settings {
	for _, port := range node.Ports() {
		dir := portPath(port.Device, port.Number)
		for _, folder := range []string{dir + "/counters", dir + "/counters_ext", dir + "/hw_counters", netDir + "/" + port.Netdev + "/statistics"} {
			t.matching(folder, "")
		}
	}
	t.linkErrors(node)
	t.filesForGHW()
	addresses, _ := t.list(pciDir)
	for _, address := range addresses {
		t.isVirtual(address)
	}
	return t.settings(node)
}

func emptyFolder(dir string) (*os.Root, error) {
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		return nil, fault.Invalid.Errorf("%s is not empty; name a new folder", dir)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, fmt.Errorf("%w; name a folder that you may write to", err)
	}
	return os.OpenRoot(dir)
}

// copier writes a capture. Its first error sticks.
type copier struct {
	from *tree
	to   *os.Root
	err  error
}

func (c *copier) check(err error) {
	if !errors.Is(err, fs.ErrExist) {
		c.err = cmp.Or(c.err, err)
	}
}

// copy saves a file or a bare folder, and each link on the way to it.
func (c *copier) copy(name string) {
	name = c.from.resolve(name, func(link, target string) {
		relative, err := filepath.Rel(path.Dir(link), target)
		c.check(err)
		c.check(c.to.MkdirAll(path.Dir(link), 0o755))
		c.check(c.to.Symlink(relative, link))
	})
	if info, present := c.from.stat(name); present && info.IsDir() {
		c.check(c.to.MkdirAll(name, 0o755))
	} else if data, readable := c.from.read(name); readable {
		c.write(name, string(data))
	}
}

func (c *copier) write(name, text string) {
	c.check(c.to.MkdirAll(path.Dir(name), 0o755))
	c.check(c.to.WriteFile(name, []byte(text), 0o644))
}

// copyExcerpts saves only the part that matters of what tells too much or cannot be copied.
func (c *copier) copyExcerpts(settings *Settings) {
	tables := map[string]string{}
	for _, port := range c.from.ports() {
		for _, route := range port.routes {
			file, line := route.line()
			tables[file] += line
		}
	}
	for file, table := range tables {
		c.write(file, table)
	}
	if settings.PageSize > 0 {
		c.write(mappingsFile, fmt.Sprintf("%s %d kB\n", pageSizeLabel, settings.PageSize>>10))
	}
	for name, device := range settings.Devices {
		// An empty file stands in for the device. Only root can give it the device's group.
		file := "dev/" + name
		c.write(file, "")
		c.check(c.to.Chmod(file, device.Mode))
		_ = c.to.Chown(file, -1, int(device.Group))
	}
}
